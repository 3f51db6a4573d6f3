import math

import pytest
import torch
from torchvision.ops import batched_nms

from hogdet.ops.ranking import rank, topk_per_group
from hogdet.ops.suppression import IOU, KEPT, OWN, Rule, suppress

PLAIN = Rule(IOU, 0.5, averaging=0, floor=math.inf, demotion=math.inf, twins=1, gain=1, offset=0, least=-math.inf)


def random_boxes(count):
    corners = 40 * torch.rand(count, 2)
    return torch.cat([corners, corners + 5 + 30 * torch.rand(count, 2)], 1)


def suppressed(check, boxes, margins, rules, groups=None, limit=1000):
    groups = torch.zeros(len(boxes), dtype=torch.int64) if groups is None else groups
    ranking = check(rank, margins, groups, 6, -math.inf)
    return check(suppress, boxes, margins, *ranking, torch.tensor(rules), limit, atol=1e-4)


@pytest.mark.parametrize("demotion", [0, 0.75, math.inf])
@pytest.mark.parametrize(("count", "least", "limit"), [(0, 0, 5), (1, -9, 5), (283, -9, 0), (283, 0, 3), (283, 0, 999)])
def test_kernel_matches_definition(check, demotion, count, least, limit):
    rules = [Rule(measure, 0.4, 2, -0.5, demotion, 0.5, 1.5, 0.1, least) for measure in (OWN, KEPT, IOU)]
    groups = torch.randint(6, (count,))
    _, scores = suppressed(check, random_boxes(count), torch.randn(count), rules, groups, limit)
    assert groups[scores > least].bincount(minlength=1).max() <= limit


@pytest.mark.parametrize("overlap", [0.0, 0.3, 0.7, 1.0])
def test_iou_matches_torchvision(check, overlap):
    boxes, margins, groups = random_boxes(301), torch.randn(301), torch.randint(6, (301,))
    means, scores = suppressed(check, boxes, margins, [PLAIN._replace(overlap=overlap)], groups)
    kept = batched_nms(boxes, margins, groups, overlap).sort().values
    assert torch.equal(scores.isfinite().nonzero()[:, 0], kept) and torch.equal(scores[kept], margins[kept])
    assert torch.equal(means, boxes)


@pytest.mark.parametrize(("measure", "expected"), [(OWN, [0, 2]), (KEPT, [0, 1]), (IOU, [0, 1, 2])])
def test_measures_on_nested_boxes(check, measure, expected):
    boxes = torch.tensor([[0.0, 0, 4, 4], [0, 0, 2, 2], [0, 0, 8, 8], [9, 9, 9, 12]])
    _, scores = suppressed(check, boxes, -torch.arange(4.0), [PLAIN._replace(measure=measure)])
    assert scores.isfinite().nonzero()[:, 0].tolist() == expected


def test_close_boxes_are_averaged_by_weight(check):
    boxes, margins = torch.tensor([[0.0, 0, 20, 20], [4, 0, 24, 20], [0, 0, 5, 5]]), torch.tensor([3.0, 1, 0.5]).log()
    means, scores = suppressed(check, boxes, margins, [PLAIN._replace(measure=OWN, averaging=1, floor=-9)])
    torch.testing.assert_close(means[scores.isfinite()], torch.tensor([[1.0, 0, 21, 20]]))


@pytest.mark.parametrize("k", [0, 1, 4, 99])
def test_the_best_of_each_group_are_the_first_that_sorting_gives(k):
    scores, groups = torch.randint(-1, 4, (80,)).float().relu().log(), torch.randint(7, (80,))
    ordered = [sorted((n for n in range(80) if groups[n] == g), key=lambda n: -scores[n]) for g in range(7)]
    expected = sorted(n for rows in ordered for n in rows[:k] if scores[n] > -math.inf)
    assert topk_per_group(scores, groups, 9, k).nonzero()[:, 0].tolist() == expected
