"""Linear filters over a plane of features, and the placement of deformable parts.

Filters are float `[F, h, w, depth]`. A position is the flat index `y * W + x` of a filter's top left cell, and
the whole filter lies inside the plane. Kernels compute only what the positions need, which is what makes a
cascade pay.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from hogdet.ops.dispatch import primitive

REACH = 4  # the furthest a part moves from its anchor, in cells along each axis
SPAN = 2 * REACH + 1


def response_maps(plane: Tensor, filters: Tensor) -> Tensor:
    """`[F, H, W]` responses at every position, with zeros where a filter would leave the plane."""
    maps = F.conv2d(plane.permute(2, 0, 1)[None].to(filters.dtype), filters.permute(0, 3, 1, 2))[0]
    return F.pad(maps.float() / 255, (0, filters.shape[2] - 1, 0, filters.shape[1] - 1))


@primitive("cpu", "cuda", gradients=True)
def filter_responses(plane: Tensor, filters: Tensor, positions: Tensor) -> Tensor:
    """`[F, N]` responses of every filter at `[N]` positions."""
    return response_maps(plane, filters).flatten(1)[:, positions]


def displacements(moves: Tensor) -> tuple[Tensor, Tensor]:
    """The (dy, dx) that `distance_transform`'s moves stand for."""
    return moves // SPAN - REACH, moves % SPAN - REACH


@primitive("cpu", "cuda", gradients=True)
def distance_transform(maps: Tensor, costs: Tensor, anchors: Tensor) -> tuple[Tensor, Tensor]:
    """The best response less its cost within `REACH` of each anchor, and the move that attains it.

    `maps` is `[F, H, W]`, `costs` `[F, 4]` weighs (dx², dx, dy², dy), and `anchors` is `[F, N]` positions at
    least `REACH` from the border. Both results are `[F, N]`. Ties go to the first move in reading order.
    """
    steps = torch.arange(-REACH, REACH + 1, device=maps.device)
    cost_x = costs[:, 0, None] * steps**2 + costs[:, 1, None] * steps
    cost_y = costs[:, 2, None] * steps**2 + costs[:, 3, None] * steps
    along, column = (F.pad(maps.flatten(1), (REACH, REACH)).unfold(1, SPAN, 1) - cost_x[:, None]).max(2)
    rows = anchors[..., None] + steps * maps.shape[2]
    best, row = (along.gather(1, rows.flatten(1)).view_as(rows) - cost_y[:, None]).max(2)
    return best, row * SPAN + column.gather(1, anchors + (row - REACH) * maps.shape[2])


@primitive("cpu", "cuda", gradients=True)
def place_parts(plane: Tensor, filters: Tensor, costs: Tensor, anchors: Tensor) -> tuple[Tensor, Tensor]:
    """The `distance_transform` of each filter's responses."""
    return distance_transform(response_maps(plane, filters), costs, anchors)
