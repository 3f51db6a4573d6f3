"""Learning how the other detections in an image bear on each one."""

import logging
from dataclasses import dataclass, replace
from typing import Annotated, ClassVar

import torch
from torch import Tensor

from hogdet.data import Sample
from hogdet.evaluation import Matches, ap11, ap_area, match
from hogdet.learning.engine import Count, Fact, Positive, Range, Run, Scanned, Stage
from hogdet.learning.engine.run import FOLDS
from hogdet.learning.held_out.validation import as_detections, held_out_detections
from hogdet.learning.solvers.regression import logistic
from hogdet.models import Model
from hogdet.models.second_stage.context import Context, as_table, context_features
from hogdet.ops.transfers import upload

log = logging.getLogger(__name__)


@dataclass
class RescoreInContext(Stage[Run]):
    """Logistic regression on the held-out detections in up to `images` images, once all classes are trained.

    Each weight is expected to be within about `spread` of leaving scores as they are. A class keeps its scores
    unless cross-validation finds that context raises its AP by `gain` points.
    """

    needs: ClassVar = {Fact.WEIGHTS}
    gives: ClassVar = {Fact.IN_CONTEXT}
    images: Count = 5100
    spread: Positive = 1.0
    gain: Annotated[float, Range(-100, 100)] = 0.2

    def __call__(self, state: Run) -> None:
        held_out_detections(state, self.images)

    def image_count(self, state: Run) -> int:
        return min(self.images, state.originals)

    def finalise(self, model: Model, samples: list[Sample], groups: list[Scanned]) -> None:
        samples = [samples[number] for number in max((group.sample_ids for group in groups), key=len).tolist()]
        if not (found := as_detections(groups)):
            return
        rows = [
            context_features(as_table(one), [sample.size], len(model.classes))
            for one, sample in zip(found, samples, strict=True)
        ]
        starts = torch.tensor([0, *map(len, rows)]).cumsum(0)
        table = torch.cat(rows)
        weights = []
        for name in model.classes:
            matches = match(samples, found, model.classes, name)
            own, matches = self._fit(name, table[starts[matches.image] + torch.from_numpy(matches.index)], matches)
            weights.append(own)
            if matches.objects:
                model.info.setdefault("held_out_ap11", {})[name] = 100 * ap11(matches)
        model.context = Context(upload(torch.stack(weights), model.device))

    def _fit(self, name: str, rows: Tensor, matches: Matches) -> tuple[Tensor, Matches]:
        """A class's weights, and how it does with them in cross-validation."""
        unchanged = torch.eye(rows.shape[1])[0]
        hits = torch.from_numpy(matches.hit)
        scores = rows[:, 0].clone()
        for fold in range(FOLDS):
            mine = torch.from_numpy(matches.image % FOLDS == fold)
            scores[mine] = rows[mine] @ logistic(rows[~mine], hits[~mine], unchanged, self.spread)
        scores, order = scores.double().sort(descending=True, stable=True)
        rescored = replace(matches, scores=scores.numpy(), hit=hits[order].numpy())
        before, after = 100 * ap_area(matches), 100 * ap_area(rescored)
        log.info("  %s: held-out area AP is %.1f in context, and %.1f without", name, after, before)
        if after > before + self.gain:
            return logistic(rows, hits, unchanged, self.spread), rescored
        return unchanged, matches
