"""Second stages: costlier scorers for the few windows that the linear model lets through (thesis 5.2)."""

import torch
from torch import Tensor, nn

from hogdet.ops.rows import row_products


class Rescorer(nn.Module):
    """A linear SVM over a nonlinear expansion of the training vector. Its margin replaces the linear model's.

    The expansion of `(rows, extras)` is again bytes followed by floats. It is made of:

    - `tables`, uint8 `[J, 1 or D, 256]`: J functions of each byte, in place of the bytes.
    - `projection` `[K, D]` and `centre` `[K]`: K coordinates, whose products follow the extras.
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

    def expand(self, rows: Tensor, extras: Tensor) -> tuple[Tensor, Tensor]:
        if self.projection is not None and self.centre is not None:
            coordinates = _products(rows, self.projection.float()).T - self.centre
            first, second = torch.triu_indices(len(self.centre), len(self.centre), device=rows.device)
            extras = torch.cat([extras, coordinates[:, first] * coordinates[:, second]], 1)
        if self.tables is not None:
            starts = torch.arange(self.tables.shape[1], dtype=torch.int32, device=rows.device) * 256
            index = (rows + starts).flatten()
            rows = torch.cat([table.flatten().index_select(0, index).view_as(rows) for table in self.tables], 1)
        return rows, extras

    def forward(self, rows: Tensor, extras: Tensor) -> Tensor:
        rows, extras = self.expand(rows, extras)
        weights = self.weights.float().split([rows.shape[1], extras.shape[1]])
        return _products(rows, weights[0][None])[0] + extras @ weights[1] + self.bias


def _products(rows: Tensor, weights: Tensor) -> Tensor:
    return row_products(rows, torch.arange(len(rows), device=rows.device), weights)
