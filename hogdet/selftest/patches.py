"""Cases for `ops/patches.py`."""

import torch

from hogdet.ops import patches
from hogdet.selftest.calls import Call, Host
from hogdet.selftest.inputs import picture


def cut(scale: int) -> Call:
    """Boxes are enlarged and reduced, cross every edge, lie outside and have no area."""
    images = [picture(23 * scale, 31 * scale), picture(1, 1), picture(40 * scale, 17 * scale)]
    boxes = [[-7.3, -5.1, 38.4, 29.9], [3.2, 4.7, 9.9, 12.1], [-1.13, -1.21, 2.3, 2.9], [50, 60, 70, 75], [4, 4, 4, 4]]
    owners = torch.tensor([0, 2, 1, 0, 2])
    return Call(patches.patches, (images, Host(owners), Host(torch.tensor(boxes) * scale), [19, 15]), tolerance=1)


CASES = {"boxes of several images": cut}
