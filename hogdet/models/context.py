"""Rescoring each detection from all that was found in its image."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from hogdet.models.checks import require_weights
from hogdet.models.postprocess import Detections, rescored
from hogdet.ops.boxes import area, centres_and_sizes, intersection

OWN_CLUES = 10  # those that are not about a class
NEIGHBOURS = 100  # the best detections of an image, which are all that bear on the others


class Context(nn.Module):
    """A detection's new score is its class's row of `[K, OWN_CLUES + 2 * K]` weights times its `clues`."""

    weights: Tensor

    def __init__(self, weights: Tensor) -> None:
        super().__init__()
        self.register_buffer("weights", weights)

    def forward(self, found: Detections, size: Sequence[int]) -> Detections:
        weights = self.weights.to(found["scores"])[found["labels"]]
        return rescored(found, (clues(found, size, len(self.weights)) * weights).sum(1))

    def check(self, classes: int) -> None:
        require_weights(self.weights, (classes, OWN_CLUES + 2 * classes), "context")


def clues(found: Detections, size: Sequence[int], classes: int) -> Tensor:
    """What is known of each of an image's detections, which come best first.

    A row is its score and a one; its distance from the middle, its height in the image, its size, and their
    squares; the chance of each class's best other detection; and that of each class's best one on top of it.
    """
    boxes, scores = found["boxes"], found["scores"]
    centres, sizes = centres_and_sizes(boxes / boxes.new_tensor([size[1], size[0]] * 2))
    place = torch.column_stack([(2 * centres[:, 0] - 1).abs(), 2 * centres[:, 1] - 1, 2 * sizes.sqrt() - 1])
    places = torch.arange(boxes.shape[0], device=boxes.device)
    others = (places < NEIGHBOURS).nonzero()[:, 0]
    shared = intersection(boxes[:, None], boxes[others]) / torch.minimum(area(boxes)[:, None], area(boxes[others]))
    chances = scores[others].sigmoid() * (places[:, None] != others)
    labels, none = found["labels"][others].expand_as(chances), chances.new_zeros(boxes.shape[0], classes)
    by_class = [none.scatter_reduce(1, labels, values, "amax") for values in (chances, chances * shared)]
    return torch.cat([F.pad(scores[:, None], (0, 1), value=1), place, place.square(), *by_class], 1)
