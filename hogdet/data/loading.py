"""Decoding images beside the scan, and keeping them within a budget."""

import threading
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import TypeVar

import torch
from torch import Tensor

from hogdet.data.sample import Sample
from hogdet.ops.batching import batches
from hogdet.ops.transfers import upload
from hogdet.runtime.workers import ahead, side_by_side

R = TypeVar("R")


class Loader:
    """Brings decoded images to a device, where the first `budget` bytes of them stay."""

    def __init__(self, device: torch.device, budget: float = 0) -> None:
        self._device, self._room, self._lock = device, budget, threading.Lock()
        self._kept: dict[Sample, Tensor] = {}

    def map(
        self, function: Callable[[list[int], list[Tensor]], R], samples: Sequence[Sample], scale: float = 1
    ) -> Iterator[tuple[int, R]]:
        """Call `function(places in samples, images)` on batches that will be scanned at up to `scale`.

        Yields each batch's size and result, in order. Calls may run on several threads at once.
        """
        pixels = [sample.size[0] * sample.size[1] * max(scale, 1) ** 2 for sample in samples]
        groups = list(batches(range(len(samples)), pixels.__getitem__, self._device))
        if side_by_side(self._device, len(groups), max(pixels, default=0)):
            yield from ahead(lambda g: (len(g), function(g, [self._keep(samples[n]) for n in g])), groups)
        else:
            decoded = ahead(self._decode, samples)
            for group in groups:
                images = [
                    self._keep(samples[n], image) for n, image in zip(group, islice(decoded, len(group)), strict=True)
                ]
                yield len(group), function(group, images)

    def _decode(self, sample: Sample) -> Tensor:
        return self._kept[sample] if sample in self._kept else sample.image()

    def _keep(self, sample: Sample, decoded: Tensor | None = None) -> Tensor:
        image = upload(self._decode(sample) if decoded is None else decoded, self._device)
        with self._lock:
            if sample not in self._kept and image.numel() <= self._room:
                self._kept[sample], self._room = image, self._room - image.numel()
        return image
