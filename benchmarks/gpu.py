"""Measurements that need a GPU."""

from functools import partial

import torch
from fixtures import Setup, models, photos, voc_models
from timing import race, table, verdict
from torch import Tensor

from hogdet.features import named
from hogdet.features.layout import Layout
from hogdet.features.pyramid import Pyramid
from hogdet.ops.filters import filter_responses

GPU_IMAGES_A_SECOND = {"LBP+LTP+HOG root": 2000, "VOC bicycle, 6 roots x 8 parts": 400, "20 VOC classes": 100}


def gpu(setup: Setup) -> str:
    """Throughput, and each kernel's distance from the time it takes just to move its bytes."""
    if setup.device.type != "cuda":
        return ""
    images = [image.to(setup.device) for image in photos(setup, 64, 480, 640)]
    timed = {"LBP+LTP+HOG root": models(setup)["LBP+LTP+HOG root"], **(voc_models(setup) if setup.voc_models else {})}
    rates = []
    for name, model in timed.items():
        batched, single = race([partial(model, images), partial(model, images[:1])], 5)
        least = GPU_IMAGES_A_SECOND[name]
        rates.append([name, f"{64 / batched:.0f}", f"{least}: {verdict(64 / batched >= least)}", f"{single * 1e3:.1f}"])
    header = ["model", "images a second", "at least", "ms for one image"]
    return table("Throughput", "64 images of 640x480, on the device.", header, rates) + "\n" + floors(images[:16])


def floors(images: list[Tensor]) -> str:
    device, levels = images[0].device, [(index, step) for index in range(len(images)) for step in range(20)]
    pyramid, stack = Pyramid(images, levels, 10), named("lbp_ltp_hog").to(device)
    layout = Layout([(pyramid.levels[pair], 8) for pair in levels], (9, 4), device)
    plane, root = stack.plane(layout.inside, pyramid.pixels, layout), torch.randn(1, 16, 7, stack.depth, device=device)
    corners, pixels = layout.cells[0] - 8 * layout.shape[1] - 3, pyramid.pixels.numel()
    work = {"resize": (partial(Pyramid, images, levels, 10), 2 * pixels)}
    for name in ("hog", "lbp_ltp"):
        module = named(name).to(device)
        work[name] = partial(module.plane, layout.inside, pyramid.pixels, layout), pixels + len(corners) * module.depth
    work["root filter"] = partial(filter_responses, plane, root, corners), len(corners) * stack.depth
    copying, *times = race([plane.clone, *(call for call, _ in work.values())], 9)
    rows = []
    for (name, (_, moved)), seconds in zip(work.items(), times, strict=True):
        floor = copying * moved / (2 * plane.numel())
        rows.append([name, f"{seconds * 1e3:.2f}", f"{floor * 1e3:.2f}", f"{seconds / floor:.1f}x"])
    note = f"{len(images)} images of 20 levels. A floor is the kernel's bytes in and out at the speed of a plain copy."
    return table("Kernels", note, ["kernel", "ms", "floor ms", "distance"], rows)
