"""Second stages: costlier scorers for the few windows that the linear model lets through (thesis 5.2)."""

import torch
from torch import Tensor, nn

from hogdet.models.checks import require, require_weights
from hogdet.ops.rows import row_products


class Rescorer(nn.Module):
    """A linear SVM over a nonlinear expansion of the training vector. Its margin replaces the linear model's.

    The expansion of `(appearance, geometry)` is again bytes followed by floats. It is made of:

    - `tables`, uint8 `[J, 1 or D, 256]`: J functions of each byte, in place of the bytes.
    - `projection` `[K, D]` and `centre` `[K]`: K coordinates, whose products follow the geometry.
    """

    weights: Tensor
    bias: Tensor
    tables: Tensor | None
    projection: Tensor | None
    centre: Tensor | None

    def __init__(
        self,
        weights: Tensor | None = None,
        bias: Tensor | None = None,
        tables: Tensor | None = None,
        projection: Tensor | None = None,
        centre: Tensor | None = None,
    ) -> None:
        super().__init__()
        tensors = {"weights": weights, "bias": bias, "tables": tables, "projection": projection, "centre": centre}
        for name, tensor in tensors.items():
            self.register_buffer(name, tensor)

    def expand(self, appearance: Tensor, geometry: Tensor) -> tuple[Tensor, Tensor]:
        """The expansion of uint8 `[N, D]` and float `[N, E]` vectors, in the same two types."""
        if self.projection is not None and self.centre is not None:
            coordinates = _products(appearance, self.projection.float()).T - self.centre
            first, second = torch.triu_indices(len(self.centre), len(self.centre), device=appearance.device)
            geometry = torch.cat([geometry, coordinates[:, first] * coordinates[:, second]], 1)
        if self.tables is not None:
            starts = torch.arange(self.tables.shape[1], dtype=torch.int32, device=appearance.device) * 256
            index = (appearance + starts).flatten()
            mapped = [table.flatten().index_select(0, index).view_as(appearance) for table in self.tables]
            appearance = torch.cat(mapped, 1)
        return appearance, geometry

    def forward(self, appearance: Tensor, geometry: Tensor) -> Tensor:
        appearance, geometry = self.expand(appearance, geometry)
        weights = self.weights.float().split([appearance.shape[1], geometry.shape[1]])
        return _products(appearance, weights[0][None])[0] + geometry @ weights[1] + self.bias

    def check(self, width: int, geometry: int) -> None:
        """Raises `ValueError` unless it suits vectors of so many bytes and floats."""
        if self.projection is not None or self.centre is not None:
            count = len(self.projection) if self.projection is not None else 0
            require_weights(self.projection, (count, width), "rescorer")
            require_weights(self.centre, (count,), "rescorer")
            geometry += count * (count + 1) // 2
        if (tables := self.tables) is not None:
            fits = tables.shape[1:] in ((1, 256), (width, 256)) and len(tables) > 0
            require(fits and tables.dtype == torch.uint8, "rescorer")
            width *= len(tables)
        require_weights(self.weights, (width + geometry,), "rescorer")
        require_weights(self.bias, (), "rescorer")


def _products(appearance: Tensor, weights: Tensor) -> Tensor:
    return row_products(appearance, torch.arange(len(appearance), device=appearance.device), weights)
