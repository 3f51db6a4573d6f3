"""What a step of a recipe is, and whether some steps make a recipe."""

from typing import Any, ClassVar

from torch import Tensor

from hogdet.data import Sample
from hogdet.errors import HogdetError
from hogdet.models import Detector, Model


class Stage:
    """One step of a recipe, as a dataclass of its options. Calling it advances the state.

    `trains` is the kind of model that it can work on.
    """

    trains: ClassVar[type[Model]] = Detector

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if type(value) in (int, float) and not value > 0:
                raise HogdetError(f"{type(self).__name__}: {name}={value} must be above 0")

    def __call__(self, state: Any) -> None:
        raise NotImplementedError

    def image_count(self, state: Any) -> int:
        """About how many images it scans, for the progress bar."""
        return len(state.with_objects())

    def setup(self, state: Any) -> None:
        """Leave in the state whatever of this stage lasts but cannot be saved. A resumed run calls just this."""

    def finalise(self, model: Model, samples: list[Sample], groups: list[dict[str, Tensor]]) -> None:
        """Work on the finished model of all classes, given what each group of them has `kept`."""
