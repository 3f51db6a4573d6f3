"""The pool of rectangle features, and their values on many windows at once."""

import torch
import torch.nn.functional as F
from torch import Tensor

from hogdet.ops.cascades import contrasts, corners, integral
from hogdet.ops.tallies import LEVELS, feature_levels
from hogdet.ops.transfers import constant

# A feature is a grid of (columns, rows) equal blocks, less the blocks at these (x, y) times a weight that balances it.
SHAPES = {(2, 1): [(1, 0)], (1, 2): [(0, 1)], (3, 1): [(1, 0)], (1, 3): [(0, 1)], (2, 2): [(0, 0), (1, 1)]}
SPREAD = 2.5  # deviations on each side of a feature's mean, which its levels span
SAMPLED = 256  # windows, at most, which give those means and deviations


def all_features(window: tuple[int, int]) -> tuple[Tensor, Tensor]:
    """The `rectangles` and `weights`, as in `BoostedCascade`, of every feature that fits a (height, width) window."""
    rectangles, weights = [], []
    for (columns, rows), blocks in SHAPES.items():
        (x, width), (y, height) = _spans(window[1], columns), _spans(window[0], rows)
        x, y, width, height = (t.flatten() for t in torch.broadcast_tensors(x, y[:, None], width, height[:, None]))
        parts = [
            (x, y, columns * width, rows * height),
            *((x + i * width, y + j * height, width, height) for i, j in blocks),
        ]
        rectangles.append(F.pad(torch.stack([torch.stack(part, 1) for part in parts], 1), (0, 1, 0, 3 - len(parts))))
        own = torch.tensor([-1.0, *[columns * rows / len(blocks)] * len(blocks), 0])[:3]
        weights.append(own.expand(len(x), 3))
    return torch.cat(rectangles), torch.cat(weights)


def _spans(side: int, blocks: int) -> tuple[Tensor, Tensor]:
    """Every start and block length at which so many blocks fit a side."""
    starts, lengths = torch.cartesian_prod(torch.arange(side), torch.arange(1, side + 1)).T
    fits = starts + blocks * lengths <= side
    return starts[fits], lengths[fits]


def contrast_of(windows: Tensor) -> Tensor:
    """`[N]` the factor that normalises each of uint8 `[N, h, w]` windows, or 0 for one that is too flat."""
    inner = windows[:, 1:-1, 1:-1].flatten(1).long()
    return contrasts(inner.sum(1), inner.square().sum(1), inner.shape[1])


def levels_of(windows: Tensor, rectangles: Tensor, weights: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """uint8 `[F, N]` features of uint8 `[N, h, w]` windows, and the `[F]` values of level 0 and of one level more."""
    # No feature sees the mean, and without it the sums lose less to rounding.
    centred = windows - windows.float().mean((1, 2), keepdim=True).round().int()
    table = (integral(centred).flatten(1) * contrast_of(windows)[:, None]).T.contiguous()
    x, y = corners(rectangles).flatten(1, 2).unbind(2)
    places = y * (windows.shape[2] + 1) + x
    factors = (weights[..., None] * constant((1, -1, -1, 1), weights.device)).flatten(1)
    sample = table[:, :: len(windows) // SAMPLED + 1].contiguous()
    values = F.embedding_bag(places, sample, per_sample_weights=factors, mode="sum")
    means = values.mean(1)
    deviations = values.sub_(means[:, None]).square_().mean(1).sqrt()
    steps = deviations.clamp(min=1e-6) * (2 * SPREAD / LEVELS)
    lows = means - steps * LEVELS / 2
    return feature_levels(table, places, factors, lows, steps), lows, steps
