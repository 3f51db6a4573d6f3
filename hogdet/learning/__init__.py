"""Training: the cache, the solver, mining, latent search, and the stages that recipes are made of."""

from hogdet.learning import recipes
from hogdet.learning.cascade import learn_cascade
from hogdet.learning.settings import Settings
from hogdet.learning.state import Stage, State
from hogdet.learning.training import fit

__all__ = ["Settings", "Stage", "State", "fit", "learn_cascade", "recipes"]
