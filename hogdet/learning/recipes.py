"""Recipes: stages by name, in order. Hydra offers each as `recipe=`, and each stage's options under `stages.`.

The empty places are for the thesis's other methods, which `METHODS` and `RESCORERS` list.
"""

from hogdet.learning.engine.stage import Stage
from hogdet.learning.held_out.calibration import Calibrate
from hogdet.learning.held_out.context import RescoreInContext
from hogdet.learning.held_out.verification import Verify
from hogdet.learning.hough import LearnVotes, LearnWords
from hogdet.learning.latent_svm.stages.parts import AddParts, ReviewParts, TrainParts
from hogdet.learning.latent_svm.stages.regression import RegressBoxes
from hogdet.learning.latent_svm.stages.rescoring import ComponentwiseRescore, QuadraticRescore
from hogdet.learning.latent_svm.stages.roots import ChooseC, Initialise, Mine, Relabel
from hogdet.learning.latent_svm.stages.screens import AddScreens, Cascade, MineAgain
from hogdet.learning.latent_svm.stages.sparsity import L1, BoostFeatures, Truncate
from hogdet.learning.latent_svm.stages.subspaces import PCA, PLS
from hogdet.learning.viola_jones.cascades import BoostCascades, WholeWindows

Recipe = dict[str, Stage | None]


def _calibrate(**more: Stage) -> Recipe:
    return {"calibrate": Calibrate(), **more, "verify": None, "context": None}


def _finish() -> Recipe:
    return {"late_method": None, "regress": RegressBoxes(), "rescore": None, **_calibrate()}


def _screens() -> Recipe:
    return {"screens": AddScreens(), "mining_cascade": Cascade(0.05)}


def _roots() -> Recipe:
    return {
        "initialise": Initialise(),
        "relabel_1": Relabel("place"),
        "method": None,
        "mine_1": Mine(64),
        "relabel_2": Relabel(),
        **_screens(),
        "mine_2": Mine(200),
        "choose_C": ChooseC(),
        "relabel_3": Relabel(),
    }


def _parts(rounds: int, images: int) -> Recipe:
    return {"parts": AddParts(), "train_parts": TrainParts(rounds, images)}


def default() -> Recipe:
    """Latent roots, with parts where they are asked for or seem to pay."""
    last = {"cascade": Cascade(), "mine_all": Mine(), "review_parts": ReviewParts()}
    return {**_roots(), **_parts(3, 150), **last, **_finish()}


def thorough() -> Recipe:
    """More rounds, which mixtures and parts on hard classes repay."""
    more = {"mine_3": Mine(400), "relabel_4": Relabel(), "mine_4": Mine(600), "relabel_5": Relabel()}
    last = {"mine_all": Mine(), "review_parts": ReviewParts(), "late_method": None, "regress": RegressBoxes()}
    again = {"cascade": Cascade(), "mine_again": MineAgain(), "rescore": None}
    return {**_roots(), **more, **_parts(5, 200), **last, **again, **_calibrate()}


def nonlatent() -> Recipe:
    """Positives stay at the windows nearest their boxes (thesis 3.2)."""
    start = {"initialise": Initialise(interval=10), "method": None, "mine_1": Mine(64)}
    last = {"mine_2": Mine(200), "choose_C": ChooseC(), "cascade": Cascade(), "mine_all": Mine()}
    return {**start, **_screens(), **last, **_finish()}


def haar_svm() -> Recipe:
    """Papageorgiou and Poggio's detector. It has no box regression, which would look at HOG features."""
    return default() | {"regress": None}


def two_stage() -> Recipe:
    """Harzallah's detector: linear roots, and then kernel SVMs."""
    return thorough() | {"verify": Verify()}


def viola_jones() -> Recipe:
    return {"boost": BoostCascades(), **_calibrate(whole_windows=WholeWindows())}


def hough() -> Recipe:
    return {"words": LearnWords(), "votes": LearnVotes(), **_calibrate()}


RECIPES = {make.__name__: make for make in (default, thorough, nonlatent, haar_svm, two_stage, viola_jones, hough)}
METHODS: dict[str, Recipe] = {
    "pls": {"method": PLS()},
    "pca": {"method": PCA()},
    "wt": {"method": Truncate()},
    "iwt": {"method": Truncate(iterative=True)},
    "fwt": {"late_method": Truncate()},
    "boost": {"method": BoostFeatures()},
    "l1_svm": {"method": L1("squared_hinge")},
    "l1_logistic": {"method": L1("logistic")},
}
RESCORERS: dict[str, Recipe] = {
    "quadratic": {"rescore": QuadraticRescore()},
    **{name: {"rescore": ComponentwiseRescore(name)} for name in ("squares", "bars", "likelihood")},
    "chi_square": {"verify": Verify()},
    "context": {"context": RescoreInContext()},
}
