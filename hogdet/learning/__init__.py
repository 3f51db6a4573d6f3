"""Training, and what a stage or a solver of your own is made of."""

from hogdet.learning import recipes
from hogdet.learning.engine import Fact, Range, Run, Settings, Stage
from hogdet.learning.latent_svm.fitting import problem_of, refit
from hogdet.learning.latent_svm.stages.methods import Method
from hogdet.learning.latent_svm.stages.screens import learn_cascade
from hogdet.learning.latent_svm.state import State
from hogdet.learning.training import fit

__all__ = ["Fact", "Method", "Range", "Run", "Settings", "Stage", "State", "problem_of", "recipes", "refit"]
__all__ += ["fit", "learn_cascade"]
