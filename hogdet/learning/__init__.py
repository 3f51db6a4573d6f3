"""Training: the cache, the solver, mining, latent search, and the stages that recipes are made of."""

from hogdet.learning import recipes
from hogdet.learning.engine.settings import Settings
from hogdet.learning.engine.stage import Stage
from hogdet.learning.latent_svm.stages.screens import learn_cascade
from hogdet.learning.latent_svm.state import State
from hogdet.learning.training import fit

__all__ = ["Settings", "Stage", "State", "fit", "learn_cascade", "recipes"]
