# mypy: allow-untyped-defs
"""Launching kernels over the rows of a host table, without ever waiting for the device."""

from typing import Any

import numpy as np
import torch
import triton
import triton.language as tl
from torch import Tensor

from hogdet.ops.transfers import upload


def launch(kernel: Any, grid: tuple[int, ...], first: Tensor, *arguments: Any, **options: Any) -> None:
    """Run a kernel on the device of its first argument, which need not be the current one."""
    with torch.cuda.device_of(first):
        kernel[grid](first, *arguments, **options)


def deal(table: np.ndarray, counts: np.ndarray, device: torch.device) -> tuple[Tensor, Tensor]:
    """Give `counts[i]` programs to row `i` of a table: the `jobs` and `owners` that `my_job` reads."""
    jobs = np.column_stack([counts.cumsum() - counts, table])
    owners = np.arange(len(jobs), dtype=np.int32).repeat(counts) * jobs.shape[1]
    return upload(torch.from_numpy(jobs), device), upload(torch.from_numpy(owners), device)


@triton.jit
def my_job(jobs, owners):
    """A pointer to this program's row of the table, and its number among that row's programs."""
    job = jobs + tl.load(owners + tl.program_id(0))
    return job + 1, tl.program_id(0) - tl.load(job).to(tl.int32)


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
    return tl.minimum(tl.maximum(index, 0), size - 1)


@triton.jit
def my_block(SIZE: tl.constexpr):
    """This program's `SIZE` consecutive 64-bit indices."""
    return tl.program_id(0).to(tl.int64) * SIZE + tl.arange(0, SIZE)
