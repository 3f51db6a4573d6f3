"""Harzallah's second stage: a chi-square kernel SVM on each box, and another on its whole image."""

from collections.abc import Sequence
from typing import Any, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from hogdet.features import HOG
from hogdet.features.patches import patches
from hogdet.features.sift import LENGTH, bags_of_words
from hogdet.models.checks import require, require_integers, require_weights
from hogdet.models.postprocess import Candidates
from hogdet.ops.boxes import around, centres_and_sizes
from hogdet.ops.distances import chi_square
from hogdet.ops.ranking import topk_per_group

BOX_SIZE, SCENE_SIZE = (80, 80), (192, 192)  # what each is resized to
SURROUNDINGS = 1.25  # a box is enlarged so much first
# Spatial pyramids, as (rows, columns) of tiles: for words at full size, and then for those at half size.
BOX_TILES = ((1, 1), (2, 2)), ((1, 1),)
SCENE_TILES = ((1, 1), (3, 1)), ((1, 1),)
GRADIENT_CELL, GRADIENT_BINS = 10, 6 * 6 * 31
MOST_CHECKED = 20  # boxes of a class in one image
BACKGROUND = -1.0  # the margin of what is not checked


def box_patches(image: Tensor, boxes: Tensor) -> Tensor:
    centres, sizes = centres_and_sizes(boxes)
    return patches(image, around(centres, sizes * SURROUNDINGS), BOX_SIZE)


def whole(image: Tensor) -> Tensor:
    return torch.tensor([[0.0, 0.0, image.shape[2], image.shape[1]]])


def describe_boxes(some: Tensor, words: Tensor) -> Tensor:
    """uint8 `[N, D]` HOG features, and then bags of words, of `box_patches`."""
    if not len(some):
        return some.new_zeros(0, GRADIENT_BINS + _bins(BOX_TILES, words))
    gradients = (HOG(cell=GRADIENT_CELL)(some).flatten(1) * 255).round().byte()
    return torch.cat([gradients, bags_of_words(some, words, BOX_TILES)], 1)


def describe_scene(image: Tensor, words: Tensor) -> Tensor:
    """uint8 `[1, D]`."""
    return bags_of_words(patches(image, whole(image), SCENE_SIZE), words, SCENE_TILES)


def _bins(pyramids: Sequence[Sequence[tuple[int, int]]], words: Tensor) -> int:
    return len(words) * sum(rows * columns for tilings in pyramids for rows, columns in tilings)


class KernelSVM(nn.Module):
    """`bias + weights @ exp(-chi_square)` over uint8 support `vectors`, whose bins count by their `scales`."""

    vectors: Tensor
    scales: Tensor
    weights: Tensor
    bias: Tensor

    def __init__(self, vectors: Tensor, scales: Tensor, weights: Tensor, bias: Tensor) -> None:
        super().__init__()
        for name, tensor in {"vectors": vectors, "scales": scales, "weights": weights, "bias": bias}.items():
            self.register_buffer(name, tensor)

    def forward(self, histograms: Tensor) -> Tensor:
        similarities = chi_square(histograms, self.vectors, self.scales.float()).neg_().exp_()
        return similarities @ self.weights.float() + self.bias.float()

    def check(self, width: int) -> None:
        require_integers(self.vectors, (len(self.weights), width), "support vector", torch.uint8)
        require_weights(self.scales, (width,), "kernel")
        require((self.scales >= 0).all(), "kernel")
        require_weights(self.weights, (len(self.vectors),), "kernel")
        require_weights(self.bias, (), "kernel")


class Verifier(nn.Module):
    """Scores an image's detections again.

    Args:
        words: uint8 `[W, 128]` visual words.
        floors: `[K]` the least first-stage score at which a box of each class is checked.
        mixes: `[K, 4]` weights of the first-stage score, the box's margin, the scene's margin, and a one.
        boxes, scenes: An SVM for each class.
    """

    words: Tensor
    floors: Tensor
    mixes: Tensor

    def __init__(
        self, words: Tensor, floors: Tensor, mixes: Tensor, boxes: Sequence[KernelSVM], scenes: Sequence[KernelSVM]
    ) -> None:
        super().__init__()
        for name, tensor in {"words": words, "floors": floors, "mixes": mixes}.items():
            self.register_buffer(name, tensor)
        self.boxes: Any = nn.ModuleList(boxes)
        self.scenes: Any = nn.ModuleList(scenes)

    def scores(self, found: Candidates, images: Sequence[Tensor]) -> Tensor:
        """`[N]` new scores for a batch's `ranked` detections."""
        margins, classes = torch.full_like(found.boxes[:, :2], BACKGROUND), len(self.floors)
        few = topk_per_group(found.margins, found.images * classes + found.labels, len(images) * classes, MOST_CHECKED)
        checked = few & (found.margins > self.floors[found.labels])
        for number, image in enumerate(images):
            if len(rows := (checked & (found.images == number)).nonzero()[:, 0]):
                boxes, labels = describe_boxes(box_patches(image, found.boxes[rows]), self.words), found.labels[rows]
                scene = describe_scene(image, self.words)
                for label in labels.unique().tolist():
                    margins[rows[labels == label], 0] = self.boxes[label](boxes[labels == label])
                    margins[rows[labels == label], 1] = self.scenes[label](scene)
        return (evidence(found.margins, margins) * self.mixes.float()[found.labels]).sum(1)

    @classmethod
    def assemble(cls, tensors: dict[str, dict[str, Any]]) -> Self:
        own = tensors.pop("verifier")
        for kind in ("boxes", "scenes"):
            own[kind] = [KernelSVM(**tensors.pop(f"verifier.{kind}.{label}")) for label in range(len(own["floors"]))]
        return cls(**own)

    def check(self, classes: int) -> None:
        require_integers(self.words, (max(len(self.words), 1), LENGTH), "vocabulary", torch.uint8)
        require_weights(self.floors, (classes,), "second stage")
        require_weights(self.mixes, (classes, 4), "second stage")
        for machines, tiles, others in ((self.boxes, BOX_TILES, GRADIENT_BINS), (self.scenes, SCENE_TILES, 0)):
            for machine in machines:
                machine.check(others + _bins(tiles, self.words))


def evidence(scores: Tensor, margins: Tensor) -> Tensor:
    """`[N, 4]` what a row of `mixes` weighs."""
    return F.pad(torch.column_stack([scores, margins]), (0, 1), value=1)
