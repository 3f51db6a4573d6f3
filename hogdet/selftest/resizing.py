"""Cases for `ops/resizing.py`."""

import torch

from hogdet.ops import resizing
from hogdet.selftest.calls import Call, Host
from hogdet.selftest.inputs import pack, picture, random_bytes


def resize(scale: int) -> Call:
    sizes = [
        ((37, 131), (19, 66)),
        ((9, 11), (8, 10)),
        ((5, 7), (17, 13)),
        ((2, 1), (1, 1)),
        ((6, 4), (6, 2)),
    ]
    sources = [picture(height * scale, width * scale) for (height, width), _ in sizes]
    targets = [random_bytes(3, height * scale, width * scale) for _, (height, width) in sizes]
    pixels, (*levels, last) = pack([*sources, *targets, random_bytes(3, 11 * scale, 37 * scale)])
    jobs = torch.cat(torch.tensor(levels).chunk(2), 1)
    jobs = torch.cat([jobs, torch.tensor([[*levels[len(sources)], *last]])])
    return Call(resizing.resize, (pixels, Host(jobs), [len(sources), len(jobs)]))


CASES = {"resize": resize}
