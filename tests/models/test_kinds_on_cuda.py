"""Hough voting, wavelets, the second stage and codebooks wait for a GPU a few times a batch, and no more."""

import copy

import pytest
import torch
import torch.nn.functional as F

import hogdet
from hogdet.features import named
from hogdet.features.sift import reflect
from hogdet.learning import codebook
from hogdet.learning.recipes import LearnVotes, LearnWords, Verify
from hogdet.learning.solvers.clustering import KMeans
from hogdet.ops.patches import patches

CUDA = torch.device("cuda")


def totals(counts, *kinds):
    """These totals so far. Counting then starts afresh."""
    found = [counts.total(kind) for kind in kinds]
    counts.lines.clear()
    return found


@pytest.mark.parametrize(("name", "most"), [("hough", 5), ("haar_svm", 2), ("two_stage", 6)])
def test_sixteen_images_cost_the_launches_and_waits_of_two(standin, models, scenes, name, most):
    model, images = copy.deepcopy(models(name)), [sample.image() for sample in scenes.test[:2]] * 8
    expected = model(images[:2])
    with standin() as counts:
        model.to(CUDA)(images[:2])
        totals(counts)
        found = model(images[:2])
        few = totals(counts, "launches", "syncs", "uploads")
        model(images)
        assert totals(counts, "launches", "syncs", "uploads") == few
        found = [{key: value.cpu() for key, value in one.items()} for one in found]
    assert few[1] <= most and few[2] == 0 and sum(len(one["boxes"]) for one in expected)
    torch.testing.assert_close(found, expected, atol=1e-3, rtol=0)


@pytest.mark.parametrize("name", ["hough", "haar_svm", "two_stage"])
def test_the_definitions_run_on_cuda_tensors(standin, models, scenes, name):
    model, image = copy.deepcopy(models(name)), scenes.test[0].image()[:, :128, :128]
    model.max_scale, model.score_thresh = 0.7, -torch.inf
    (expected,) = model([image])
    with standin("definitions"):
        scores = model.to(CUDA)([image])[0]["scores"].cpu()
    torch.testing.assert_close(scores[0], expected["scores"][0], atol=0.05, rtol=0)


def test_votes_and_a_second_stage_are_learned_without_a_wait_for_each_image(standin, scenes):
    """Newton's method waits in each of its rounds, whose number follows the data."""
    costs, stages = [], [LearnWords(20), LearnVotes(), Verify(words=8, detections=40, objects=20, jitter=1)]
    samples = [sample for sample in scenes.train if "robot" in sample.labels]
    for count in (5, 15):
        with standin() as counts:
            model = hogdet.fit(samples[:count], classes=["robot"], model="hough", stages=stages, device="cuda")
        waits = sum(number for line, number in counts.lines["syncs"].items() if "kernel_svm" not in line)
        costs.append((waits, counts.total("uploads")))
    assert costs[0] == costs[1] and costs[0][0] < 100 and model.verifier.words.shape == (8, 128)


def test_a_codebook_is_learned_without_a_wait_for_each_image_or_word(standin, scenes, monkeypatch):
    monkeypatch.setattr(codebook, "PIXELS", 2000)
    monkeypatch.setattr(codebook, "RESTARTS", 1)
    for count in (2, 16):
        arguments = named("lqp", layout="hv5", words=40, learn_on="both"), scenes.train[:count], ["dog", "robot"], 0
        with standin() as counts:
            learned = codebook.learn_codebooks(*arguments, CUDA)
        assert counts.total("syncs") <= 16 and counts.total("uploads") <= 2
        assert learned.identity == codebook.learn_codebooks(*arguments, torch.device("cpu")).identity


def test_words_are_seeded_in_proportion_to_count_and_squared_distance():
    points = torch.tensor([1.0, 2.0, 3.0])[:, None].expand(3, 128)
    clusters, rng = KMeans(points, torch.tensor([9, 9, 1]), reflect), torch.Generator().manual_seed(0)
    drawn = torch.stack([clusters.seed(2, rng)[1, 0] for _ in range(600)])
    torch.testing.assert_close(drawn.long().bincount()[1:] / 600, torch.tensor([9, 36, 9]) / 54, atol=0.05, rtol=0)


def test_hough_finds_in_a_mixed_batch_what_it_finds_in_each_image(models, scenes):
    first, second = (sample.image() for sample in scenes.test[:2])
    model, images = models("hough"), [first[:, :9, :9], first, second[:, :150, 20:], second[:, :40]]
    torch.testing.assert_close(model.detect_all(images), [model.detect_all([one])[0] for one in images])


def test_a_patch_is_the_average_of_its_own_image():
    images = [torch.randint(256, (3, 8, 12), dtype=torch.uint8), torch.full((3, 5, 5), 9, dtype=torch.uint8)]
    found = patches(images, torch.tensor([1, 0]), torch.tensor([[0.0, 0, 5, 5], [0, 0, 12, 8]]), [4, 6])
    assert (found[0] == 9).all() and torch.equal(found[1], F.avg_pool2d(images[0].float(), 2).round().byte())
