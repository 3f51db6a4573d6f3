import pytest
import torch
from torchvision.ops import nms

from hogdet.ops.suppression import MEASURES, suppress


def random_boxes(count):
    corners = 40 * torch.rand(count, 2)
    return torch.cat([corners, corners + 5 + 30 * torch.rand(count, 2)], 1)


@pytest.mark.parametrize("measure", MEASURES)
@pytest.mark.parametrize(("count", "limit"), [(0, 5), (1, 5), (83, 0), (83, 3), (83, 1000)])
def test_kernel_matches_definition(check, measure, count, limit):
    kept, _ = check(suppress, random_boxes(count), torch.randn(count).relu(), measure, 0.4, limit, atol=1e-4)
    assert len(kept) <= limit


@pytest.mark.parametrize("overlap", [0.0, 0.3, 0.7, 1.0])
def test_iou_matches_torchvision(check, overlap):
    boxes = random_boxes(101)
    kept, means = check(suppress, boxes, torch.zeros(101), "iou", overlap, 101)
    assert torch.equal(kept, nms(boxes, -torch.arange(101.0), overlap))
    assert torch.equal(means, boxes[kept])


@pytest.mark.parametrize(("measure", "expected"), [("own", [0, 2]), ("kept", [0, 1]), ("iou", [0, 1, 2])])
def test_measures_on_nested_boxes(check, measure, expected):
    boxes = torch.tensor([[0.0, 0, 4, 4], [0, 0, 2, 2], [0, 0, 8, 8]])
    assert check(suppress, boxes, torch.zeros(3), measure, 0.5, 3)[0].tolist() == expected


def test_close_boxes_are_averaged_by_weight(check):
    boxes = torch.tensor([[0.0, 0, 20, 20], [4, 0, 24, 20], [0, 0, 5, 5]])
    _, means = check(suppress, boxes, torch.tensor([3.0, 1, 9]), "own", 0.5, 3)
    assert means.tolist() == [[1, 0, 21, 20]]
