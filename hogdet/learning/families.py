"""The kinds of detector that `model=` names. Their presets and recipes are in conf/model."""

import copy
from collections.abc import Callable, Collection, Iterable, Set
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch

from hogdet.data import Sample
from hogdet.errors import HogdetError
from hogdet.features import Feature
from hogdet.features.options import choose
from hogdet.learning import recipes
from hogdet.learning.codebook import learn_codebooks
from hogdet.learning.engine import Fact, Run, Settings, Stages
from hogdet.learning.engine.augmentation import copies_for
from hogdet.learning.engine.settings import Idle
from hogdet.learning.hough import HoughRun, init_hough
from hogdet.learning.latent_svm.shapes import PARTS, init_detector, may_have_parts
from hogdet.learning.latent_svm.stages.effects import idle_in_detector
from hogdet.learning.latent_svm.state import State
from hogdet.learning.viola_jones.cascades import BoostRun, init_cascades
from hogdet.models import Model

_COMMON = "model", "classes", "seed", "device", "symmetry", "window_area", "max_scale", "copies", "score_thresh"


@dataclass(frozen=True)
class Family:
    """How one kind of detector is trained.

    Attributes:
        init: Makes an untrained model of some classes.
        run: The class of its training state.
        takes: The settings that apply.
        needs: The facts without which it would not be of this kind.
    """

    init: Callable[[list[Sample], list[str], Settings], Model]
    run: type[Run]
    takes: Collection[str] = tuple(vars(Settings()))
    needs: Set[str] = frozenset({Fact.WEIGHTS})

    def models(self, blank: Any, samples: list[Sample], groups: list[list[str]], settings: Settings) -> list[Model]:
        """The model with which each group of classes begins, given the `blank` one of all."""
        return [copy.deepcopy(blank)]

    def shapes(self, model: Any, label: int) -> str:
        return "a window of {:.0f}x{:.0f} pixels".format(*model.windows(label)[0])

    def memory(self, model: Any, boxes: list[int], settings: Settings) -> tuple[list[float], float]:
        """The bytes of each class's caches, and of features for each pixel of a level, given each class's boxes."""
        return [0] * len(boxes), 0

    def idle(self, model: Any, settings: Settings, stages: Stages, boxes: int) -> Iterable[Idle]:
        """What would have no effect, among the settings that apply. `boxes` is how many the largest class has."""
        return ()


class LinearFamily(Family):
    """Roots and parts."""

    idle = staticmethod(idle_in_detector)  # type: ignore[assignment]

    def models(self, blank: Any, samples: list[Sample], groups: list[list[str]], settings: Settings) -> list[Model]:
        learned = partial(learn_codebooks, samples=samples, classes=blank.classes, seed=settings.seed)
        like = copy.deepcopy(blank)
        like.features = learned(like.features, device=blank.device)
        same = settings.part_features == settings.features
        like.part_features = like.features if same else learned(like.part_features, device=blank.device)
        return [init_detector(samples, classes, settings, like).to(blank.device) for classes in groups]

    def shapes(self, model: Any, label: int) -> str:
        roots = ("{}x{}".format(*component.size) for component in model.components if component.label == label)
        return f"roots of {', '.join(roots)} cells"

    def memory(self, model: Any, boxes: list[int], settings: Settings) -> tuple[list[float], float]:
        caches = []
        for label, count in enumerate(min(count, settings.cache_size // 2) for count in boxes):
            roots = [component.root.numel() for component in model.components if component.label == label]
            parts = (settings.parts or PARTS) * 36 * model.part_features.depth * may_have_parts(settings, count)
            positives = count * (1 + copies_for(count, settings))
            caches.append(sum((root + parts) * (settings.cache_size / len(roots) + positives) for root in roots))
        parts = 4 * model.part_features.depth * may_have_parts(settings, max(boxes))  # four cells in each of the root's
        return caches, (model.features.depth + parts) / model.features.cell**2


FAMILIES = {
    "latent_svm": LinearFamily(init_detector, State),
    "haar_svm": LinearFamily(init_detector, State),
    "two_stage": LinearFamily(init_detector, State, needs={Fact.WEIGHTS, Fact.VERIFIED}),
    "viola_jones": Family(init_cascades, BoostRun, (*_COMMON, "negatives", "image_memory_gb")),
    "hough": Family(init_hough, HoughRun, (*_COMMON, "interval", "measure", "overlap", "image_memory_gb")),
}


def settings_from(given: dict[str, Any]) -> Settings:
    """Settings with the presets of the model that they name, and the cell size of any `Feature` among them."""
    names = vars(Settings())
    if unknown := given.keys() - names:
        raise HogdetError(f"unknown setting {min(unknown)!r}; choose from {', '.join(names)}")
    if isinstance(given.get("device"), torch.device):
        given = given | {"device": str(given["device"])}
    file = choose("model", given.get("model", Settings.model), recipes.choices("model"))
    presets = {name: file[name] for name in file.keys() & names}
    for feature in (value for value in given.values() if isinstance(value, Feature)):
        presets["cell"] = feature.cell
    return Settings(**presets | given)
