import itertools
import math
from unittest.mock import Mock

import pytest
import torch

from hogdet.errors import HogdetError
from hogdet.features.pyramid.layout import Layout
from hogdet.ops.cpu import sparse
from hogdet.ops.filters import MAX_DISPLACEMENT as REACH
from hogdet.ops.filters import SPAN, filter_responses, place_parts, quantise, screen_windows


@pytest.fixture
def sparse_kernel(monkeypatch):
    """Records whether the sparse kernel ran."""
    spy = Mock(wraps=sparse._maps)
    monkeypatch.setattr(sparse, "_maps", spy)
    return spy


def random_plane(height, width, depth):
    """Noise with blank rows, blank columns, and cells that have only one byte set."""
    plane = torch.randint(256, (height, width, depth), dtype=torch.uint8)
    plane[3:6] = plane[:, 9:11] = 0
    plane[4, 5, -1] = plane[5, 7, 0] = 200
    return plane


def random_filters(shape, share=1.0):
    return 0.01 * torch.randn(shape) * (torch.rand(shape) < share)


def packed(*views):
    """The weights, units and shapes of each view's `[K, h, w, depth]` filters."""
    weights = torch.zeros(len(views), max(map(len, views)), max(filters[0].numel() for filters in views))
    for row, filters in zip(weights, views, strict=True):
        row[: len(filters), : filters[0].numel()] = filters.flatten(1)
    return *quantise(weights), torch.tensor([(*filters.shape[1:3], len(filters)) for filters in views])


def everywhere(plane, filters, margin=0, step=1):
    """The centres at which the filters, and a margin around them, lie inside the plane."""
    sides = zip(plane.shape, filters.shape[1:3], strict=False)
    y, x = (torch.arange(margin, room - side + 1 - margin, step) + side // 2 for room, side in sides)
    return (y[:, None] * plane.shape[1] + x).flatten()


def scattered(centres, count):
    return centres[torch.randint(len(centres), (count,))]


def one_view(centres):
    return torch.zeros_like(centres), centres


@pytest.mark.parametrize("share", [1, 0.1])
@pytest.mark.parametrize("count", [0, 1, 7, 9, 659])
def test_scattered_windows_of_several_sizes_are_dot_products(check, sparse_kernel, count, share):
    plane, each = random_plane(47, 53, 96), [random_filters((k, h, w, 96), share) for k, h, w in [(3, 5, 4), (1, 2, 1)]]
    views, centres = torch.randint(-1, 2, (count,)), scattered(everywhere(plane, each[0]), count)
    found = check(filter_responses, plane, *packed(*each), views, centres, atol=1e-4)
    assert not sparse_kernel.called and not found[views < 0].any() and not found[views == 1, 1:].any()
    for row in (views >= 0).nonzero()[:20, 0]:
        (k, h, w, _), (y, x) = each[views[row]].shape, divmod(int(centres[row]), 53)
        under = plane[y - h // 2 :, x - w // 2 :][:h, :w] / 255
        torch.testing.assert_close(found[row, :k], (each[views[row]] * under).sum((1, 2, 3)), atol=1e-4, rtol=0)


@pytest.mark.parametrize("share", [1, 0.1, 0.002, 0])
@pytest.mark.parametrize("shape", [(1, 17, 7, 224), (3, 4, 5, 32), (2, 1, 9, 96)])
def test_responses_everywhere(check, sparse_kernel, monkeypatch, shape, share):
    plane, filters = random_plane(37, 43, shape[3]), random_filters(shape, share)
    arguments = plane, *packed(filters), *one_view(everywhere(plane, filters))
    found = check(filter_responses, *arguments, atol=1e-4)
    assert sparse_kernel.called == (share < 1)
    monkeypatch.setattr(sparse, "TAP_COST", math.inf)
    assert torch.equal(found, filter_responses(*arguments))


@pytest.mark.parametrize("piece", [5, 100, sparse.PIECE])
def test_sparse_responses_in_any_order_and_any_pieces(check, sparse_kernel, monkeypatch, piece):
    monkeypatch.setattr(sparse, "PIECE", piece)
    plane, filters = random_plane(31, 19, 64), random_filters((2, 3, 4, 64), 0.1)
    centres = scattered(everywhere(plane, filters)[70:-50], 1001)
    views = torch.randint(2, centres.shape)
    check(filter_responses, plane, *packed(random_filters((1, 2, 2, 64)), filters), views, centres, atol=1e-4)
    assert sparse_kernel.called


@pytest.mark.parametrize("share", [1, 0.05])
def test_a_screen_passes_the_windows_that_respond_above_its_threshold(check, sparse_kernel, share):
    layout = Layout([(0, 30, 27), (0, 1, 9), (0, 20, 21)], 1, (3, 3), torch.device("cpu"))
    plane, (centres, grids) = random_plane(*layout.shape, 64), layout.cells
    filters = packed(random_filters((1, 5, 4, 64), share), random_filters((1, 3, 5, 64)))
    scanned, thresholds = torch.tensor([[1, 0, 1], [0, 1, 1]]) * torch.tensor(layout.areas), torch.tensor([0.01, -0.02])
    passed, counts = check(screen_windows, plane, *filters, thresholds, layout.grids, scanned, len(centres))
    assert sparse_kernel.called == (share < 1)
    for view in 0, 1:
        responses = filter_responses(plane, *filters, torch.full_like(centres, view), centres)[:, 0]
        assert torch.equal(passed[view], (responses > thresholds[view]) & (scanned[view, grids] > 0))
        assert counts[view].tolist() == grids[passed[view]].bincount(minlength=3).tolist()


@pytest.mark.parametrize("weight", [1e25, -1.0, 1e-20])
@pytest.mark.parametrize("every", [1, 2, 4, 32, 10**6])
def test_extreme_weights_do_not_overflow(weight, every):
    plane, filters = torch.full((37, 29, 224), 255, dtype=torch.uint8), torch.zeros(1, 17, 7, 224)
    filters.view(-1)[::every] = weight
    centres = everywhere(plane, filters)
    for some in (centres, centres[:3]):
        found = filter_responses(plane, *packed(filters), *one_view(some))
        torch.testing.assert_close(found, filters.sum().expand_as(found), rtol=2e-3, atol=0)


def test_a_depth_that_vectors_would_overrun_is_refused():
    with pytest.raises(HogdetError, match="multiples of 32"):
        filter_responses(
            random_plane(12, 12, 31), *packed(random_filters((1, 2, 2, 31))), *one_view(torch.tensor([20]))
        )


@pytest.mark.parametrize("cost", [0, 1, 4])
def test_placing_parts_equals_brute_force(check, cost):
    """Small whole numbers are exact and often tie. Part `f` responds with channel `f`."""
    plane, costs = torch.randint(7, (11, 14, 32), dtype=torch.uint8), torch.randint(-cost, cost + 1, (1, 3, 4)).float()
    filters = torch.eye(32, dtype=torch.int16)[None, :3], torch.ones(1, 3), torch.tensor([[1, 1, 3]])
    centres, anchors = everywhere(plane, torch.empty(1, 1, 1), REACH), torch.zeros(1, 3, 2, dtype=torch.int64)
    best, moves = check(place_parts, plane, *filters, costs, anchors, *one_view(centres))
    steps = list(itertools.product(range(-REACH, REACH + 1), repeat=2))
    for f, (xx, x, yy, y) in enumerate(costs[0].tolist()):
        values = plane[..., f].flatten().tolist()
        for n, at in enumerate(centres.tolist()):
            scores = [values[at + dy * 14 + dx] - (xx * dx + x) * dx - (yy * dy + y) * dy for dy, dx in steps]
            assert (best[n, f], moves[n, f]) == (max(scores), scores.index(max(scores)))


@pytest.mark.parametrize("count", [0, 1, 3, 50])
def test_parts_of_scattered_windows(check, count):
    plane, each = random_plane(29, 41, 32), [random_filters((5, 6, 5, 32)), random_filters((2, 3, 4, 32))]
    windows = torch.randint(-1, 2, (count,)), scattered(everywhere(plane, each[0], REACH + 2), count)
    springs = 0.01 * torch.rand(2, 5, 4), torch.randint(-2, 3, (2, 5, 2))
    check(place_parts, plane, *packed(*each), *springs, *windows, atol=1e-4)


@pytest.mark.parametrize("share", [1, 0.2])
def test_parts_everywhere(check, sparse_kernel, monkeypatch, share):
    plane, each = random_plane(41, 69, 64), [random_filters((3, 5, 5, 64), share), random_filters((3, 5, 5, 64))]
    centres = everywhere(plane, each[0], REACH + 1, step=2)
    windows = torch.arange(2).repeat_interleave(len(centres)), centres.repeat(2)
    arguments = plane, *packed(*each), 0.01 * torch.rand(2, 3, 4), torch.randint(-1, 2, (2, 3, 2)), *windows
    found = check(place_parts, *arguments, atol=1e-4)
    assert sparse_kernel.called == (share < 1)
    monkeypatch.setattr(sparse, "TAP_COST", math.inf)
    torch.testing.assert_close(found, place_parts(*arguments), rtol=0, atol=0)


@pytest.mark.parametrize("gap", range(1, SPAN))
def test_a_part_reaches_the_cells_between_two_earlier_anchors(check, gap):
    plane, filters = torch.zeros(SPAN, 3 * SPAN, 32, dtype=torch.uint8), packed(torch.ones(1, 1, 1, 32))
    plane[0, SPAN] = 255
    centres = REACH * plane.shape[1] + REACH + torch.tensor([0, SPAN + gap, SPAN - 1])
    springs = torch.zeros(1, 1, 4), torch.zeros(1, 1, 2, dtype=torch.int64)
    check(place_parts, plane, *filters, *springs, *one_view(centres), atol=1e-3)


def test_gradients_reach_float_weights_and_deformation_costs():
    plane, (_, units, shapes) = random_plane(15, 17, 32), packed(torch.zeros(2, 3, 2, 32))
    weights, costs = random_filters((1, 2, 192)).requires_grad_(), torch.rand(1, 2, 4).mul(0.01).requires_grad_()
    filters, windows = (plane, weights, torch.full_like(units, 1 / 255), shapes), one_view(torch.tensor([7 * 17 + 8]))
    (gradient,) = torch.autograd.grad(filter_responses(*filters, *windows).sum(), weights)
    torch.testing.assert_close(gradient[0, 1], plane[6:9, 7:9].flatten() / 255)
    scores, moves = place_parts(*filters, costs, torch.zeros(1, 2, 2, dtype=torch.int64), *windows)
    scores[0, 0].backward()
    dy, dx = (step - REACH for step in divmod(int(moves[0, 0]), SPAN))
    torch.testing.assert_close(weights.grad[0, 0], plane[6 + dy : 9 + dy, 7 + dx : 9 + dx].flatten() / 255)
    assert costs.grad[0].tolist() == [[-dx * dx, -dx, -dy * dy, -dy], [0, 0, 0, 0]]
