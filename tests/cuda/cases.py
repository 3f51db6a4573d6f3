"""Calls of every op that has a Triton kernel, and how a kernel's result is compared with the definition's.

A case is a function of a `scale`: 1 suits the interpreter, and larger scales a GPU.
"""

import importlib
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch

from hogdet.features import CSLBP, CSLTP, LBP, LTP
from hogdet.features.coding import digit_rules
from hogdet.features.layout import Layout
from hogdet.features.pyramid import Level
from hogdet.features.sampling import COLOURS, compare, ring, tap_table
from hogdet.ops import backend, filters, gradients, patterns, resizing, rows

POISON = 171


class Host(NamedTuple):
    """A table that stays on the host."""

    table: torch.Tensor


class Call(NamedTuple):
    op: Callable
    arguments: tuple
    tolerance: float = 0

    def _outputs(self, function, device):
        """What `function` returns, or else the first argument, which it changes."""
        moved = [a.to(device, copy=True) if torch.is_tensor(a) else a for a in self.arguments]
        result = function(*(a.table if isinstance(a, Host) else a for a in moved))
        result = moved[0] if result is None else result
        return list(result) if isinstance(result, tuple) else [result]

    def _without_waiting(self, *arguments):
        torch.cuda.set_sync_debug_mode("error")
        try:
            with backend("kernels"):
                return self.op(*arguments)
        finally:
            torch.cuda.set_sync_debug_mode("default")

    def run_kernel(self, device):
        if device == "cuda":
            return self._outputs(self._without_waiting, device)
        module = importlib.import_module(self.op.__module__.replace(".ops.", ".ops.cuda."))
        return self._outputs(getattr(module, self.op.__name__), device)

    def check(self, device):
        with backend("definitions"):
            expected = self._outputs(self.op, "cpu")
        torch.use_deterministic_algorithms(True, warn_only=True)  # which poisons `torch.empty`
        try:
            found = self.run_kernel(device)
        finally:
            torch.use_deterministic_algorithms(False)
        for ours, theirs in zip(found, expected, strict=True):
            assert ours.dtype == theirs.dtype
            torch.testing.assert_close(ours.cpu().double(), theirs.double(), rtol=0, atol=self.tolerance)


def random_bytes(*shape):
    return torch.randint(256, shape, dtype=torch.uint8)


def picture(height, width):
    """Noise beside faint noise, over a flat patch and the steepest gradients there are."""
    image = random_bytes(3, height, width)
    image[:, :, width // 2 :] //= 24
    image[:, height // 2 :, : width // 3] = 77
    y, x = torch.arange(height)[:, None], torch.arange(width)
    image[:, height // 2 :, 2 * width // 3 :] = ((y + x) // 2 % 2 * 255)[height // 2 :, 2 * width // 3 :]
    return image


def pack(images):
    levels, end = [], 0
    for image in images:
        levels.append(Level(end, *image.shape[1:]))
        end += image.numel()
    return torch.cat([*(image.flatten() for image in images), random_bytes(resizing.SLACK)]), levels


def scene(sizes, scale):
    """The pixels and layout of levels, given the (height, width, cell) of each."""
    pixels, levels = pack([picture(height * scale, width * scale) for height, width, _ in sizes])
    return pixels, Layout([(level, s[2]) for level, s in zip(levels, sizes, strict=True)], (1, 2), pixels.device)


def resize(scale):
    sizes = [
        ((37, 131), (19, 66)),
        ((9, 11), (8, 10)),
        ((5, 7), (17, 13)),
        ((2, 1), (1, 1)),
        ((6, 4), (6, 2)),
    ]
    sources = [picture(height * scale, width * scale) for (height, width), _ in sizes]
    targets = [random_bytes(3, height * scale, width * scale) for _, (height, width) in sizes]
    pixels, levels = pack(sources + targets)
    jobs = torch.cat(torch.tensor(levels).chunk(2), 1)
    return Call(resizing.resize, (pixels, Host(jobs)))


def orientations(scale, sizes):
    pixels, layout = scene(sizes, scale)
    return Call(gradients.orientation_histograms, (pixels, Host(layout.grids), list(layout.shape)))


def tables_of(feature):
    return *map(Host, (feature.colours, feature.taps, feature.digits)), feature.tables, feature.bins


def random_tables(comparisons, rules, colour, bins):
    tables = torch.randint(bins, (len(rules), rules[0].base ** len(comparisons)), dtype=torch.uint8)
    return (
        *map(Host, (torch.tensor(COLOURS[colour]), tap_table(comparisons), torch.tensor(rules))),
        tables,
        bins,
    )


def three_codes():
    points = ring(4, 12)
    comparisons = [compare(points[0], points[2]), compare((-12.5, 0.5))]
    return random_tables(comparisons, digit_rules("ternary", 5) + digit_rules("split", 2), "opponent", 256)


def long_codes():
    return random_tables([compare(p) for p in ring(24, 3)], digit_rules("absolute", 9), "green", 100)


def one_comparison():
    return random_tables([compare((0, 1))], digit_rules("binary"), "grey", 2)


def codes(scale, tables, sizes, bilinear=True, weighted=False):
    pixels, layout = scene(sizes, scale)
    arguments = pixels, Host(layout.grids), list(layout.shape), *tables(), bilinear, weighted
    return Call(patterns.pattern_histograms, arguments)


def features(scale, op, options, dim):
    """Wanted cells lie beside the edges of tiles that hold none. Other channels must stay as they were."""
    pixels, layout = scene([(23, 38, 2), (13, 12, 3)], scale)
    height, width, top, left = layout.grids[0, 4:].tolist()
    wanted, first = layout.inside.clone(), 3
    grid = wanted[top : top + height, left : left + width]
    grid[8:32] = grid[:, 15:60] = False
    plane = torch.full((*layout.shape, dim + 8), POISON, dtype=torch.uint8)
    plane[~wanted] = 0
    return Call(op, (plane, first, wanted, pixels, Host(layout.grids), *options), tolerance=1)


def hog(scale, dim):
    return features(scale, gradients.gradient_features, (dim,), dim)


def normalised(scale, norm):
    tables = random_tables([compare((0, 1)), compare((1, 0))], digit_rules("split", 3), "blue", 3)
    return features(scale, patterns.pattern_features, (*tables, True, norm), 6)


def blocks(scale):
    tables = random_tables([compare((0, 2)), compare((1, 0))], digit_rules("split", 3), "blue", 3)
    return features(scale, patterns.pattern_features, (*tables, True, patterns.BLOCKS), 24)


def positions(plane, size, reach, *shape):
    """Random positions at least `reach` from the border, starting with the first and the last."""
    y, x = (torch.randint(reach, plane[k] - max(size[k] - 1, reach), shape) for k in (0, 1))
    y[..., :1], x[..., :1] = reach, reach
    y[..., 1:2], x[..., 1:2] = (plane[k] - max(size[k], reach + 1) for k in (0, 1))
    return y * plane[1] + x


def responses(scale, shape, count):
    plane = random_bytes(21 * scale, 19 * scale, shape[3])
    at = positions(plane.shape, shape[1:3], 0, count * scale**2)
    return Call(filters.filter_responses, (plane, 0.01 * torch.randn(shape), at), tolerance=0.01)


def transform(scale):
    """Maps and costs are coarse, so that there are many ties."""
    maps = torch.randint(4, (3, 13 * scale, 17 * scale)).float()
    costs = torch.tensor([[0, 0, 0, 0], [0.5, 0.5, 1, -1], [0.1, -0.03, 0.07, 0.01]])
    anchors = positions(maps.shape[1:], (1, 1), filters.REACH, 261 * scale, 3).T
    return Call(filters.distance_transform, (maps, costs, anchors))


def parts(scale, count):
    """Responses are whole 512ths, and no two moves cost the same fraction of one, so nothing nearly ties."""
    plane = torch.randint(2, (41 * scale, 23 * scale, 32), dtype=torch.uint8) * 255
    weights = torch.randint(-8, 9, (3, 6, 5, 32)) / 512
    costs = (torch.randint(1, 20, (3, 4)) + torch.tensor([0, 1 / 128, 0, 1 / 12])) / 512
    anchors = positions(plane.shape, (1, 1), filters.REACH, 3, count * scale**2)
    return Call(filters.place_parts, (plane, weights, costs, anchors), tolerance=0.01)


def solver(scale, op, count, width):
    matrix, index = random_bytes(9 * scale, width * scale), torch.randint(9 * scale, (count * scale,))
    size = matrix.shape[1] if op is rows.row_products else len(index)
    return Call(op, (matrix, index, torch.randn(3, size) / max(size, 1) ** 0.5), tolerance=2e-5)


EVERY_CELL = [(cell + 1, 2 * cell + 3, cell) for cell in range(2, 17)]
SEVERAL_TILES = [(21, 35, 2), (9, 83, 5), (1, 1, 2), (3, 40, 8)]

CASES = {
    "resize": resize,
    "orientations of every cell size": partial(orientations, sizes=EVERY_CELL),
    "orientations over several tiles": partial(orientations, sizes=[*SEVERAL_TILES, (40, 250, 16)]),
    "lbp": partial(codes, tables=lambda: tables_of(LBP()), sizes=[(13, 21, 8), (33, 35, 16)]),
    "ltp": partial(codes, tables=lambda: tables_of(LTP()), sizes=[(9, 11, 3)], bilinear=False),
    "three codes": partial(codes, tables=three_codes, sizes=[(15, 29, 7)]),
    "long codes": partial(codes, tables=long_codes, sizes=[(9, 13, 4)]),
    "hard votes": partial(codes, tables=one_comparison, sizes=EVERY_CELL[::3] + SEVERAL_TILES, bilinear=False),
    "weighted cslbp": partial(codes, tables=lambda: tables_of(CSLBP()), sizes=[(33, 35, 16)], weighted=True),
    "weighted csltp": partial(codes, tables=lambda: tables_of(CSLTP()), sizes=[(9, 11, 3)], weighted=True),
    "blocks": blocks,
    **{f"hog{dim}": partial(hog, dim=dim) for dim in (13, 31, 36)},
    **{norm: partial(normalised, norm=norm) for norm in patterns.NORMS},
    "root everywhere": partial(responses, shape=(1, 16, 6, 224), count=270),
    "many filters": partial(responses, shape=(23, 3, 2, 32), count=2),
    "no positions": partial(responses, shape=(1, 1, 1, 32), count=0),
    "distance transform": transform,
    "few parts": partial(parts, count=2),
    "many parts": partial(parts, count=40),
    "row products": partial(solver, op=rows.row_products, count=19, width=544),
    "row sums": partial(solver, op=rows.row_sums, count=523, width=32),
    "wide row sums": partial(solver, op=rows.row_sums, count=11, width=544),
    "no rows": partial(solver, op=rows.row_sums, count=0, width=32),
}


def make(name, scale=1):
    torch.manual_seed(0)
    return CASES[name](scale)
