import itertools
import math
from unittest.mock import Mock

import pytest
import torch

from hogdet.errors import HogdetError
from hogdet.ops.cpu import sparse
from hogdet.ops.filters import REACH, SPAN, distance_transform, filter_responses, place_parts


@pytest.fixture
def sparse_kernel(monkeypatch):
    """Records whether the sparse kernel ran."""
    spy = Mock(wraps=sparse._maps_together)
    monkeypatch.setattr(sparse, "_maps_together", spy)
    return spy


def random_plane(height, width, depth):
    """Noise with blank rows, blank columns, and cells that have only one byte set."""
    plane = torch.randint(256, (height, width, depth), dtype=torch.uint8)
    plane[3:6] = plane[:, 9:11] = 0
    plane[4, 5, -1] = plane[5, 7, 0] = 200
    return plane


def random_filters(shape, share=1.0):
    return 0.01 * torch.randn(shape) * (torch.rand(shape) < share)


def everywhere(plane, filters, margin=0, step=1):
    """The positions at which the filters, and a margin around them, lie inside the plane."""
    y, x = (torch.arange(margin, plane.shape[i] - filters.shape[i + 1] + 1 - margin, step) for i in (0, 1))
    return (y[:, None] * plane.shape[1] + x).flatten()


def scattered(positions, *shape):
    return positions[torch.randint(len(positions), shape)]


@pytest.mark.parametrize("share", [1, 0.1])
@pytest.mark.parametrize("count", [0, 1, 7, 9, 259])
@pytest.mark.parametrize("shape", [(1, 1, 1, 32), (3, 5, 2, 96)])
def test_scattered_responses_use_the_dense_kernel(check, sparse_kernel, shape, count, share):
    plane, filters = random_plane(47, 53, shape[3]), random_filters(shape, share)
    check(filter_responses, plane, filters, scattered(everywhere(plane, filters), count), atol=1e-3)
    assert not sparse_kernel.called


@pytest.mark.parametrize("share", [1, 0.1, 0.002, 0])
@pytest.mark.parametrize("shape", [(1, 17, 7, 224), (3, 4, 5, 32), (2, 1, 9, 96)])
def test_responses_everywhere(check, sparse_kernel, monkeypatch, shape, share):
    plane, filters = random_plane(37, 43, shape[3]), random_filters(shape, share)
    positions = everywhere(plane, filters)
    found = check(filter_responses, plane, filters, positions, atol=1e-3)
    assert sparse_kernel.called == (share < 1)
    monkeypatch.setattr(sparse, "MIN_RESPONSES", math.inf)
    assert torch.equal(found, filter_responses(plane, filters, positions))


@pytest.mark.parametrize("piece", [5, 100, sparse.PIECE])
def test_sparse_responses_in_any_order_and_any_pieces(check, sparse_kernel, monkeypatch, piece):
    monkeypatch.setattr(sparse, "PIECE", piece)
    plane, filters = random_plane(31, 19, 64), random_filters((2, 3, 4, 64), 0.1)
    positions = scattered(everywhere(plane, filters)[70:-50], 501)
    check(filter_responses, plane, filters, positions, atol=1e-3)
    assert sparse_kernel.called


@pytest.mark.parametrize("weight", [1e25, -1.0, 1e-20])
@pytest.mark.parametrize("every", [1, 2, 4, 32, 10**6])
def test_extreme_weights_do_not_overflow(weight, every):
    plane, filters = torch.full((37, 29, 224), 255, dtype=torch.uint8), torch.zeros(1, 17, 7, 224)
    filters.view(-1)[::every] = weight
    positions = everywhere(plane, filters)
    for some in (positions, positions[:3]):
        found = filter_responses(plane, filters, some)
        torch.testing.assert_close(found, filters.sum().expand_as(found), rtol=1e-3, atol=0)


def test_a_depth_that_vectors_would_overrun_is_refused():
    with pytest.raises(HogdetError, match="multiples of 32"):
        filter_responses(random_plane(12, 12, 31), random_filters((1, 2, 2, 31)), torch.tensor([0]))


@pytest.mark.parametrize("cost", [0, 1, 4])
def test_distance_transform_equals_brute_force(check, cost):
    """Small whole numbers are exact and often tie."""
    maps, costs = torch.randint(-3, 4, (3, 11, 14)).float(), torch.randint(-cost, cost + 1, (3, 4)).float()
    anchors = everywhere(maps[0], torch.empty(1, 1, 1), REACH).repeat(3, 1)
    best, moves = check(distance_transform, maps, costs, anchors)
    steps = list(itertools.product(range(-REACH, REACH + 1), repeat=2))
    for f, (values, (xx, x, yy, y)) in enumerate(zip(maps.flatten(1).tolist(), costs.tolist(), strict=True)):
        for n, at in enumerate(anchors[f].tolist()):
            scores = [values[at + dy * 14 + dx] - (xx * dx + x) * dx - (yy * dy + y) * dy for dy, dx in steps]
            assert (best[f, n], moves[f, n]) == (max(scores), scores.index(max(scores)))


@pytest.mark.parametrize("count", [0, 1, 3, 50])
def test_parts_at_scattered_anchors(check, count):
    plane, filters = random_plane(29, 41, 32), random_filters((5, 6, 5, 32))
    anchors = scattered(everywhere(plane, filters, REACH), 5, count)
    check(place_parts, plane, filters, 0.01 * torch.rand(5, 4), anchors, atol=1e-3)


@pytest.mark.parametrize("share", [1, 0.2])
def test_parts_everywhere(check, sparse_kernel, monkeypatch, share):
    plane, filters = random_plane(41, 69, 64), random_filters((3, 5, 5, 64), share)
    arguments = plane, filters, 0.01 * torch.rand(3, 4), everywhere(plane, filters, REACH, step=2).repeat(3, 1)
    found = check(place_parts, *arguments, atol=1e-3)
    assert sparse_kernel.called == (share < 1)
    monkeypatch.setattr(sparse, "MIN_RESPONSES", math.inf)
    torch.testing.assert_close(found, place_parts(*arguments), rtol=0, atol=0)


@pytest.mark.parametrize("gap", range(1, SPAN))
def test_a_part_reaches_the_cells_between_two_earlier_anchors(check, gap):
    plane, filters = torch.zeros(SPAN, 3 * SPAN, 32, dtype=torch.uint8), torch.ones(1, 1, 1, 32)
    plane[0, SPAN] = 255
    anchors = REACH * plane.shape[1] + REACH + torch.tensor([[0, SPAN + gap, SPAN - 1]])
    check(place_parts, plane, filters, torch.zeros(1, 4), anchors, atol=1e-3)
