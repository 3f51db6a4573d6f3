"""The examples of a boosted cascade: uint8 `[N, h, w]` windows, cut from a batch of samples at a time.

They come in the order of their samples, and none depends on what else is in its batch.
"""

import itertools
import math

import torch
from torch import Tensor

from hogdet.data.classes import positive_boxes
from hogdet.features.pyramid.grey import GreyPyramid
from hogdet.learning.engine import Run
from hogdet.learning.engine.background import Truth
from hogdet.ops.boxes import centres_and_sizes
from hogdet.ops.ranking import topk_per_group
from hogdet.ops.transfers import upload

SPARE = 4  # times as many windows as are wanted get tested for being background


def nearest_windows(state: Run, label: int, sample_ids: list[int], images: list[Tensor]) -> Tensor:
    """The windows that a scan has nearest to each of a class's boxes, at the two nearest levels."""
    model = state.model
    window = model.cascades[label].window
    wanted: list[list[tuple[int, float, float]]] = []  # for each image, steps and the points to look at there
    for number, image in zip(sample_ids, images, strict=True):
        centres, sizes = centres_and_sizes(positive_boxes(state.samples[number], model.classes[label]))
        below = ((sizes.prod(1) / math.prod(window)).log2() / 2 * model.interval).floor().int()
        scanned = model.steps(label, image.shape[1:])
        boxes = zip(below.tolist(), centres.tolist(), strict=True)
        wanted.append([(step, x, y) for first, (x, y) in boxes for step in (first, first + 1) if step in scanned])
    pyramid = GreyPyramid(images, [[step for step, _, _ in own] for own in wanted], model.scale_factor)
    near = [pyramid.near(image, *point, window) for image, own in enumerate(wanted) for point in own]
    positions = torch.tensor([*itertools.chain(*near)], dtype=torch.int64)
    return pyramid.windows(upload(positions, model.device), window)


def false_positives(
    state: Run, label: int, quota: int, mirror: bool, sample_ids: list[int], images: list[Tensor]
) -> Tensor:
    """A random `quota`, at most, of the background that passes a class's cascade in each image and its `mirror` image.

    The scan goes down to half the usual size of object, but enlarges no image for that.
    """
    model = state.model
    cascade = model.cascades[label]
    sides = 2 if mirror else 1
    views = [image.flip(2) if side else image for image in images for side in range(sides)]
    usual = [model.steps(label, view.shape[1:]) for view in views]
    steps = [range(max(own.start - round(model.interval), min(own.start, 0)), own.stop) for own in usual]
    pyramid = GreyPyramid(views, steps, model.scale_factor)
    positions, _ = cascade(pyramid.pixels, pyramid.levels(steps))

    edges = torch.searchsorted(positions, upload(pyramid.starts[::sides].copy(), model.device)).tolist()
    draws = [
        first + _draw(end - first, SPARE * sides * quota, state.generator("negatives", number, len(cascade.ends)))
        for number, (first, end) in zip(sample_ids, itertools.pairwise(edges), strict=True)
    ]
    positions = positions[upload(torch.cat(draws), model.device)]

    seen_in, boxes = pyramid.boxes(positions, cascade.window)
    flipped = pyramid.sizes[seen_in, :1] - boxes[:, ::2].flip(1)
    boxes[:, ::2] = flipped.where(seen_in[:, None] % sides == 1, boxes[:, ::2])
    sources = seen_in // sides
    truth = Truth([state.samples[number] for number in sample_ids], [model.classes[label]], model.device)
    allowed = truth.is_background(sources, torch.zeros_like(sources), boxes, boxes, state.settings.negatives)
    earliest = topk_per_group(allowed.float(), sources, len(sample_ids), quota)
    return pyramid.windows(positions[allowed & earliest], cascade.window)


def _draw(count: int, size: int, rng: torch.Generator) -> Tensor:
    """Indices under `count` in a random order: all of them, or `size` if there are far more."""
    return torch.randint(count, (size,), generator=rng) if count > 2 * size else torch.randperm(count, generator=rng)
