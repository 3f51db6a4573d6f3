"""Building features from a short name, or from the JSON in a model file."""

from collections.abc import Callable
from functools import partial
from typing import Any

from hogdet.errors import HogdetError
from hogdet.features.base import Feature, Stack
from hogdet.features.hog import HOG
from hogdet.features.patterns import LBP, LTP

_KINDS: dict[str, Callable[..., Feature]] = {kind.__name__: kind for kind in (HOG, LBP, LTP)}
_GRADIENTS = {"hog": HOG, "hog13": partial(HOG, 13), "hog36": partial(HOG, 36)}
_PATTERNS: dict[str, Callable[..., Feature]] = {"lbp": LBP, "ltp": LTP}


def named(name: str, cell: int = 8, **patterns: Any) -> Feature:
    """Features such as `"hog"` or `"lbp_ltp_hog"`. The `patterns` options go to each local pattern."""
    members: list[Feature] = []
    for word in name.split("_"):
        if word in _GRADIENTS:
            members.append(_GRADIENTS[word](cell=cell))
        elif word in _PATTERNS:
            members.append(_PATTERNS[word](cell=cell, **patterns))
        else:
            raise HogdetError(f"unknown feature {word!r}; join any of {', '.join(_GRADIENTS | _PATTERNS)} by '_'")
    return members[0] if len(members) == 1 else Stack(*members)


def from_spec(spec: dict[str, Any]) -> Feature:
    """The inverse of `Feature.spec`."""
    if spec["kind"] == "Stack":
        return Stack(*map(from_spec, spec["members"]))
    return _KINDS[spec["kind"]](**{name: value for name, value in spec.items() if name != "kind"})
