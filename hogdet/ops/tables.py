"""Host tables: small int64 tensors that tell an op where things are."""

from typing import Any

import numpy as np
import torch
from torch import Tensor


def host_table(rows: Any) -> Tensor:
    """A table that carries its values beside it, since `torch.export` hides those of every tensor."""
    values = np.asarray(rows, np.int64)
    table: Any = torch.from_numpy(values)
    table.known = values
    return table


def values_of(table: Tensor) -> np.ndarray:
    return table.known if hasattr(table, "known") else table.numpy()
