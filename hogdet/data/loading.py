"""Decoding images ahead of the scan, and keeping them within a budget."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import torch
from torch import Tensor

from hogdet.data.sample import Sample
from hogdet.ops.devices import batches, upload


class Loader:
    """Streams batches of decoded images to a device, where the first `budget` bytes of them stay."""

    def __init__(self, device: torch.device, budget: float = 0) -> None:
        self._device, self._room = device, budget
        self._kept: dict[Sample, Tensor] = {}

    def batches(self, samples: Iterable[Sample], scale: float = 1) -> Iterator[tuple[list[Sample], list[Tensor]]]:
        """Samples, in order, with their images, in batches fit to be scanned at up to `scale`."""
        with ThreadPoolExecutor(min(torch.get_num_threads(), 16)) as pool:
            ahead: deque[tuple[list[Sample], list[Future[Tensor]]]] = deque()
            for batch in batches(samples, lambda s: s.size[0] * s.size[1] * max(scale, 1) ** 2, self._device):
                ahead.append((batch, [pool.submit(self._decode, sample) for sample in batch]))
                if len(ahead) > 2:
                    yield self._collect(*ahead.popleft())
            while ahead:
                yield self._collect(*ahead.popleft())

    def _decode(self, sample: Sample) -> Tensor:
        return self._kept[sample] if sample in self._kept else sample.image()

    def _collect(self, samples: list[Sample], futures: list[Future[Tensor]]) -> tuple[list[Sample], list[Tensor]]:
        images = [upload(future.result(), self._device) for future in futures]
        for sample, image in zip(samples, images, strict=True):
            if sample not in self._kept and image.numel() <= self._room:
                self._kept[sample], self._room = image, self._room - image.numel()
        return samples, images
