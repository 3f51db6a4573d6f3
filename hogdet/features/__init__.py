"""Cell features as torch modules: `[N, C, H, W]` images in, `[N, D, h, w]` features out."""

from hogdet.features.base import Feature, Stack
from hogdet.features.haar import Haar
from hogdet.features.hog import HOG
from hogdet.features.names import from_spec, named, register
from hogdet.features.patterns.patterns import CSLBP, CSLTP, LBP, LTP
from hogdet.features.patterns.quantised import LQP

__all__ = ["CSLBP", "CSLTP", "HOG", "LBP", "LQP", "LTP", "Feature", "Haar", "Stack", "from_spec", "named", "register"]
