"""The examples of one component, kept on the device."""

import torch
from torch import Tensor

from hogdet.models import Component
from hogdet.models.components import OCTAVES
from hogdet.models.scan import Scan, Windows

# A key says where an example came from, so that it can be recognised or extracted again. Part moves follow.
SAMPLE, INTERVAL, STEP, Y, X, MIRRORED, MOVES = range(7)


def keys_of(scan: Scan, windows: Windows, samples: Tensor) -> Tensor:
    """int32 `[N, MOVES + P]` keys on the host, given the sample number of each of the scan's images."""
    steps = scan.step[windows.grids]
    same = (torch.full_like(steps, value) for value in (scan.interval, windows.mirrored))
    columns = samples[scan.image[windows.grids]], next(same), steps, scan.cells(windows), next(same), windows.moves
    return torch.column_stack(columns).int().cpu()


def vector_sizes(component: Component) -> tuple[int, int]:
    """How many bytes and how many floats make one of its examples."""
    extras = 4 * component.part_count + OCTAVES
    return sum(block.numel() for block in component.weight_blocks()) - extras, extras


class Cache:
    """Preallocated slots for examples, which are never moved. Their bookkeeping stays on the host.

    Attributes:
        rows, extras: The training vectors, as `Scan.vectors` gives them.
        signs: +1 for a positive, -1 for a negative, and 0 for a free slot.
        duals: Each example's dual value at the last solve, which starts the next.
    """

    def __init__(self, component: Component, negatives: int, positives: int) -> None:
        (width, extras), slots, like = vector_sizes(component), negatives + positives, component.root
        self.capacity = negatives
        self.rows = like.new_empty(slots, width, dtype=torch.uint8)
        self.extras, self.duals = like.new_zeros(slots, extras), like.new_zeros(slots)
        self.keys = torch.zeros(slots, MOVES + component.part_count, dtype=torch.int32)
        self.signs = torch.zeros(slots, dtype=torch.int8)

    def slots(self, sign: int) -> Tensor:
        return (self.signs == sign).nonzero()[:, 0]

    @property
    def room(self) -> int:
        """How many more negatives fit."""
        return self.capacity - int((self.signs < 0).sum())

    def known(self, sign: int) -> dict[bytes, int]:
        """The slot of each example of this sign, by its key's bytes."""
        slots = self.slots(sign)
        return {key.tobytes(): slot for key, slot in zip(self.keys[slots].numpy(), slots.tolist(), strict=True)}

    def add(self, sign: int, keys: Tensor, vectors: tuple[Tensor, Tensor]) -> Tensor:
        slots = self.slots(0)[: len(keys)]
        self.signs[slots], self.duals[slots] = sign, 0
        self.put(slots, keys, vectors)
        return slots

    def put(self, slots: Tensor, keys: Tensor, vectors: tuple[Tensor, Tensor]) -> None:
        self.keys[slots] = keys
        for store, values in zip((self.rows, self.extras), vectors, strict=True):
            store.index_copy_(0, slots.to(store.device), values)

    def prune(self, slots: Tensor, scores: Tensor) -> None:
        """Keep the negatives among `slots` that violate the margin, and the next hardest up to half full.

        A quarter of the cache is freed in any case, so that mining can go on.
        """
        negative = self.signs[slots] < 0
        scores, order = scores.cpu()[negative].sort(descending=True, stable=True)
        kept = min(max(int((scores > -1.01).sum()), self.capacity // 2), self.capacity * 3 // 4)
        self.signs[slots[negative][order[kept:]]] = 0
