"""Learning how the other detections in an image bear on each one."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from hogdet.data import Sample
from hogdet.evaluation import match
from hogdet.learning.calibration import logistic
from hogdet.learning.state import Run, Stage
from hogdet.learning.validation import as_detections, held_out_detections
from hogdet.models import Model
from hogdet.models.context import Context, clues


@dataclass
class RescoreInContext(Stage):
    """Logistic regression on the held-out detections in up to `images` images, once all classes are trained.

    Each weight is expected to be within about `spread` of leaving scores as they are.
    """

    trains: ClassVar = Model
    images: int = 5100
    spread: float = 1.0

    def __call__(self, state: Run) -> None:
        held_out_detections(state, self.images)

    def work(self, state: Run) -> int:
        return min(self.images, state.originals)

    def conclude(self, model: Model, samples: list[Sample], groups: list[dict[str, Tensor]]) -> None:
        samples = [samples[number] for number in groups[0]["scanned"].tolist()]
        if not (found := as_detections(groups)):
            return
        rows = [clues(one, sample.size, len(model.classes)) for one, sample in zip(found, samples, strict=True)]
        starts, table, weights = torch.tensor([0, *map(len, rows)]).cumsum(0), torch.cat(rows), []
        unchanged = torch.eye(table.shape[1])[0]
        for name in model.classes:
            matches = match(samples, found, model.classes, name)
            mine = table[starts[matches.image] + torch.from_numpy(matches.index)]
            weights.append(logistic(mine, torch.from_numpy(matches.hit), unchanged, self.spread))
        model.context = Context(torch.stack(weights)).to(model.device)
