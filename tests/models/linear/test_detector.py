import copy
import math

import pytest
import torch

import hogdet
from hogdet.evaluation import score
from hogdet.features import named
from hogdet.models import Category, Component, Detector, Parts
from hogdet.models.linear import detector
from hogdet.models.linear.scan import Scan
from hogdet.models.linear.vectors import vectors
from hogdet.models.postprocess import Candidates, batched_nms, ranked
from hogdet.ops.boxes import area, intersection


@pytest.fixture
def images(scenes):
    return [sample.image() for sample in scenes.test if len(sample.boxes)][:6]


def assert_same(found, expected, atol=1e-4):
    assert len(found) == len(expected)
    for ours, theirs in zip(found, expected, strict=True):
        torch.testing.assert_close(ours["scores"].cpu(), theirs["scores"], atol=atol, rtol=0)
        torch.testing.assert_close(ours["boxes"].cpu(), theirs["boxes"], atol=50 * atol, rtol=0)
        assert torch.equal(ours["labels"].cpu(), theirs["labels"])


def test_finds_the_objects_at_its_default_threshold(trained, scenes):
    found = trained([sample.image() for sample in scenes.test])
    assert score(scenes.test, found, trained.classes, trained.score_thresh).metrics()["f1"] > 0.75
    for one in found:
        assert one.keys() == {"boxes", "scores", "labels"} and one["labels"].dtype == torch.int64
        assert (one["scores"].diff() <= 0).all() and (one["scores"] > trained.score_thresh).all()
        assert (one["boxes"] >= 0).all() and (one["boxes"][:, 2:] <= torch.tensor([320, 256]) + 1e-3).all()


def test_every_way_of_passing_images_agrees(trained, images):
    expected = [trained([image])[0] for image in images]
    assert_same(trained(images), expected)
    assert_same(trained(torch.stack(images) / 255), expected)
    assert_same(trained([image.permute(1, 2, 0).contiguous().permute(2, 0, 1) for image in images]), expected)
    assert_same(trained([images[0][:, :100], *images])[1:], expected)
    with torch.inference_mode(), torch.autocast("cpu"):
        assert_same(trained(images), expected)
    assert_same(trained([images[0][:1]]), trained([images[0][:1].repeat(3, 1, 1)]))
    assert trained([]) == []


@pytest.mark.slow
def test_kernels_and_definitions_detect_alike(trained, images):
    with hogdet.backend("definitions"):
        expected = trained(images[:2])
    assert_same(trained(images[:2]), expected, atol=5e-3)


@pytest.mark.cuda
@pytest.mark.parametrize("backend", ["default", "kernels"])
def test_a_gpu_detects_like_a_cpu(trained, images, backend):
    with hogdet.backend(backend):
        found = copy.deepcopy(trained).cuda()(images)
    assert found[0]["boxes"].is_cuda
    assert_same(found, trained(images), atol=0.05)


@pytest.mark.parametrize("size", [(1, 1), (10, 500), (20, 20)])
def test_an_image_smaller_than_the_window_has_no_boxes(trained, size):
    assert trained([torch.rand(3, *size)])[0]["boxes"].shape == (0, 4)


def test_a_large_image_is_scanned_in_turns_with_the_same_result(trained, images, monkeypatch):
    expected = trained(images)
    monkeypatch.setattr(detector, "LARGE_PIXELS", 1000)
    assert_same(trained(images), expected)
    with pytest.raises(hogdet.HogdetError, match="14000x10000 image is over the limit"):
        trained([torch.zeros(1, 1, 1, dtype=torch.uint8).expand(3, 10000, 14000)])


def survivors(candidates, categories, limit):
    return ranked(batched_nms(candidates, categories, 1, limit=limit), 1)


def test_a_box_inside_a_better_one_is_demoted_and_a_near_twin_is_dropped():
    boxes = torch.tensor([[0.0, 0, 100, 100], [2, 0, 102, 100], [10, 10, 50, 50]])
    zeros = torch.zeros(3, dtype=torch.int64)
    candidates = Candidates(zeros, zeros, torch.tensor([2.0, 2.0, 1.0]), boxes, torch.zeros(3, 0, 4))
    found = survivors(candidates, [Category("thing")], limit=10)
    assert found.margins.tolist() == [2, 0.25] and found.boxes.tolist() == [[1, 0, 101, 100], [10, 10, 50, 50]]
    assert len(survivors(candidates, [Category("thing", demotion=None)], limit=10).boxes) == 1


def test_averaging_leaves_no_two_boxes_on_one_object():
    sides = torch.tensor([40.0, 52, 64])
    boxes, zeros = 100 + torch.stack([-sides, -sides, sides, sides], 1) / 2, torch.zeros(3, dtype=torch.int64)
    candidates = Candidates(zeros, zeros, torch.tensor([2.0, 1.9, 0.0]), boxes, torch.zeros(3, 0, 4))
    assert survivors(candidates, [Category("thing")], limit=10).margins.tolist() == [2]


@pytest.mark.parametrize("seed", range(5))
def test_a_limit_gives_the_best_of_what_no_limit_gives(seed):
    torch.manual_seed(seed)
    corners, zeros = torch.rand(400, 2) * 60, torch.zeros(400, dtype=torch.int64)
    boxes = torch.cat([corners, corners + 10 + 50 * torch.rand(400, 1)], 1)
    candidates = Candidates(zeros, zeros, torch.randn(400), boxes, torch.zeros(400, 0, 4))
    every = survivors(candidates, [Category("thing")], limit=1000)
    for limit in (0, 1, 3, 10):
        assert torch.equal(survivors(candidates, [Category("thing")], limit).boxes, every.boxes[:limit])


def test_a_cascade_that_lets_everything_through_changes_nothing(trained, images):
    open_, without = copy.deepcopy(trained), copy.deepcopy(trained)
    for component, other in zip(open_.components, without.components, strict=True):
        component.screen.threshold.fill_(-math.inf)
        other.screen = None
    assert_same(open_(images), without(images), atol=0)


def test_a_box_does_not_depend_on_the_threshold(trained, images):
    for some, every in zip(trained(images), trained.detect_all(images), strict=True):
        assert torch.equal(some["boxes"], every["boxes"][every["scores"] > trained.score_thresh])


def test_minus_infinity_gives_the_best_whatever_they_score(trained):
    model = copy.deepcopy(trained)
    model.score_thresh, model.detections_per_img = -math.inf, 7
    assert len(model([torch.zeros(3, 200, 200)])[0]["boxes"]) == 7


def test_part_boxes_lie_on_their_object(trained, images):
    model = copy.deepcopy(trained)
    model.return_parts = True
    found = model(images)
    boxes, parts = (torch.cat([one[name] for one in found]) for name in ("boxes", "parts"))
    assert parts.shape == (len(boxes), 4, 4) and len(boxes)
    assert (intersection(parts, boxes[:, None]) / area(parts)).mean() > 0.5


@pytest.mark.parametrize(
    ("images", "message"),
    [
        (torch.rand(3, 64, 64), r"pass one image as \[image\]"),
        ([torch.rand(64, 64, 3)], "permute"),
        ([torch.rand(3, 64, 64) * 255], "0..1"),
        ([torch.full((3, 64, 64), math.nan)], "0..1"),
        ([torch.zeros(3, 64, 64, dtype=torch.int64)], "uint8 or float"),
        (["a.jpg"], "read_image"),
        ([torch.zeros(1, 1, 1, dtype=torch.uint8).expand(3, 20000, 20000)], "over the limit"),
    ],
)
def test_wrong_input_is_named(trained, images, message):
    with pytest.raises(hogdet.HogdetError, match=message):
        trained(images)


def random_model(symmetry, parts, part_features="hog", size=(7, 6), name="thing"):
    features, part_features = named("lbp_ltp_hog"), named(part_features)
    root, octave_bias = 0.02 * torch.randn(*size, features.depth), torch.randn(3)
    component = Component(0, (size[0] - 1, size[1] - 1), symmetry, root, torch.randn(()), octave_bias)
    if parts:
        anchors = torch.stack([torch.randint(2 * side - 3, (parts,)) for side in size], 1)
        costs = 0.02 * torch.rand(parts, 4) - torch.tensor([0, 0.01, 0, 0.01])
        component.parts = Parts(0.05 * torch.randn(parts, 4, 4, part_features.depth), costs, anchors)
    return Detector(features, [Category(name, max_scale=1.3)], [component], part_features)


@pytest.mark.parametrize("symmetry", ["folded", "pair", "none"])
@pytest.mark.parametrize(("parts", "part_features"), [(0, "hog"), (3, "hog"), (2, "lbp_ltp_hog")])
@pytest.mark.parametrize("every", [1, 97])
@torch.no_grad()
def test_a_score_is_the_weights_times_the_training_vector(images, symmetry, parts, part_features, every):
    torch.manual_seed(0)
    model = hogdet.merge(*(random_model(symmetry, parts, part_features, s, str(s)) for s in [(7, 6), (4, 9)]))
    batch = [images[0][:, :130, :150], images[1][:, :90, :70]]
    scan = Scan(model, batch, Scan.all_levels(model, batch, 2), 2)
    windows = model.components(scan, scan.everywhere().take(torch.arange(0, scan.scanned.sum(), every)))
    views = dict(scan.views.split(windows))
    assert list(views) == list(scan.views)
    for view, rows in views.items():
        appearance, geometry = vectors(scan, view, windows.take(rows))
        products = torch.cat([appearance / 255, geometry], 1) @ view.component.weights() + view.component.bias
        torch.testing.assert_close(windows.score[rows], products, atol=2e-3, rtol=0)


@torch.no_grad()
def test_a_mirrored_pair_scores_a_mirrored_image_alike(images):
    torch.manual_seed(0)
    model = random_model("pair", 3, size=(7, 5))
    scans = [Scan(model, [image], [(0, 0), (0, 10)], 10) for image in (images[0], images[0].flip(2))]
    (plain, _), (_, mirrored) = (model.components(scan).score.chunk(2) for scan in scans)
    torch.testing.assert_close(plain.sort().values, mirrored.sort().values, atol=0.01, rtol=0)


def test_a_root_that_scores_minus_one_everywhere_does_not_flood_the_results(images):
    torch.manual_seed(0)
    model = random_model("pair", 0)
    (component,) = model.components
    component.set_weights(component.weights() / 100, torch.tensor(-1.0))
    found = model.candidates(images[:2], [-1.1]).to_host()
    assert found.images.bincount().tolist() == [2 * detector.PRE_NMS_TOPK] * 2
    assert found.margins.max() == model.candidates(images[:2], [-math.inf]).margins.max()


def test_merged_models_find_what_each_finds(trained, images):
    other = copy.deepcopy(trained)
    for category in other.categories:
        category.name += " again"
    merged = hogdet.merge(trained, other)
    assert merged.classes == trained.classes + other.classes
    for both, one in zip(merged(images), trained(images), strict=True):
        assert torch.equal(both["boxes"][both["labels"] >= 2], one["boxes"])
    with pytest.raises(hogdet.HogdetError, match="share a class: dog, robot"):
        hogdet.merge(trained, trained)
    with pytest.raises(hogdet.HogdetError, match="same features"):
        hogdet.merge(trained, Detector(named("lbp"), [], []))
