"""Launching kernels over the rows of a host table, without ever waiting for the device."""

from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
import triton
import triton.language as tl
from torch import Tensor

from hogdet.ops.transfers import upload


def launch(kernel: Any, grid: tuple[int, ...], first: Tensor, *arguments: Any, **options: Any) -> None:
    """Run a kernel on the device of its first argument, which need not be the current one."""
    index = first.get_device()
    with nullcontext() if index < 0 or index == torch.cuda.current_device() else torch.cuda.device(index):
        kernel[grid](first, *arguments, **options)


def deal(table: np.ndarray, counts: np.ndarray, device: torch.device) -> tuple[Tensor, int]:
    """Give `counts[i]` programs to row `i` of a table. Returns the `jobs` that `my_job` reads, and the total."""
    starts = counts.cumsum()
    return upload(np.concatenate([table.shape, starts - counts, table.ravel()]), device), int(starts[-1:].sum())


@triton.jit
def my_job(jobs, earlier=0):
    """A pointer to this program's row of the table, and its number among that row's programs.

    `earlier` launches may have run the first programs.
    """
    program, rows, starts = tl.program_id(0) + earlier, tl.load(jobs), jobs + 2
    low, high = rows * 0, rows
    while high - low > 1:  # find the last row that starts at or before this program
        middle = (low + high) // 2
        reached = tl.load(starts + middle) <= program
        low, high = tl.where(reached, middle, low), tl.where(reached, high, middle)
    return starts + rows + low * tl.load(jobs + 1), program - tl.load(starts + low).to(tl.int32)


@triton.jit
def triple(fields):
    """Three small fields of a table."""
    return tl.load(fields).to(tl.int32), tl.load(fields + 1).to(tl.int32), tl.load(fields + 2).to(tl.int32)


@triton.jit
def level_at(pixels, fields):
    """The first pixel, height and width of the level that three fields of a table describe."""
    _, height, width = triple(fields)
    return pixels + tl.load(fields), height, width


@triton.jit
def clamp(index, size):
    """The nearest index from 0 to `size - 1`."""
    return tl.minimum(tl.maximum(index, 0), size - 1)


@triton.jit
def my_block(SIZE: tl.constexpr):
    """This program's `SIZE` consecutive 64-bit indices."""
    return tl.program_id(0).to(tl.int64) * SIZE + tl.arange(0, SIZE)
