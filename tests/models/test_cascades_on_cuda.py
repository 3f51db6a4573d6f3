"""Boosted cascades under the stand-in: the CPU's results, and no wait for an image, a stage of a scan or a stump."""

import itertools
from pathlib import Path

import cv2
import pytest
import skimage.data
import torch

import hogdet
from hogdet.learning.recipes import BoostCascades
from hogdet.learning.solvers.boosting import boost, select_features
from hogdet.ops import batching, tallies

CASCADES = Path(cv2.data.haarcascades)


@pytest.fixture(scope="module")
def portraits():
    """Sixteen sizes of one face, and among them an image that is smaller than any window."""
    image = torch.tensor(skimage.data.astronaut()).permute(2, 0, 1)[:, 30:230:2, 130:330:2]
    return [image[:, n:, : 100 - n] if n != 5 else image[:, :9, :7] for n in range(16)]


@pytest.mark.parametrize("names", [["frontalface_default"], ["frontalface_alt2", "smile"]], ids="+".join)
def test_detection_costs_the_same_waits_for_16_images_as_for_2(standin, portraits, names):
    model = hogdet.merge(*(hogdet.load(CASCADES / f"haarcascade_{name}.xml") for name in names))
    expected = [model([image])[0] for image in portraits]
    totals = []
    with standin() as counts:
        model.to("cuda")(portraits[:1])
        for count in (2, 16):
            counts.lines.clear()
            found = model(portraits[:count])
            totals.append((counts.total("syncs"), counts.total("uploads")))
        found = [{name: field.cpu() for name, field in one.items()} for one in found]
    assert totals[0] == totals[1] and totals[0][0] <= 7 + len(names) and totals[0][1] == 0
    assert sum(len(one["boxes"]) for one in expected) >= 12
    torch.testing.assert_close(found, expected, atol=0, rtol=0)


def test_the_definitions_serve_on_cuda_too(standin, portraits):
    model, images = hogdet.load(CASCADES / "haarcascade_frontalface_alt2.xml"), portraits[4:7]
    model.max_scale = 0.5
    expected = [one["boxes"].tolist() for one in model(images)]
    with standin("definitions"):
        assert any(expected) and [one["boxes"].tolist() for one in model.to("cuda")(images)] == expected


def test_boosting_never_waits(standin):
    torch.manual_seed(0)
    values = torch.randint(tallies.LEVELS, (60, 200), dtype=torch.uint8)
    expected = select_features(values, 80, 30, reuse=4)
    with standin() as counts:
        values = values.cuda()
        counts.lines.clear()
        chosen = select_features(values, 80, 30, reuse=4)
        stumps = list(itertools.islice(boost(values, 80), 30))
        assert len(stumps) == 30 and counts.total("syncs") == counts.total("uploads") == 0
        assert torch.equal(chosen.cpu(), expected)


def train(samples, device, **options):
    stage = BoostCascades(**{"stages": 3, "features": 300, "positives": 200, "negatives": 200, "stumps": 24} | options)
    return hogdet.fit(samples, classes=["robot"], model="viola_jones", stages=[stage], device=device)


def test_training_costs_the_same_waits_for_16_images_as_for_2(standin, scenes):
    samples, totals = [sample for sample in scenes.train if "robot" in sample.labels], []
    for count in (2, 16):
        with standin() as counts:
            model = train(samples[:count], "cuda", stages=2)
            totals.append((counts.total("syncs"), counts.total("uploads")))
            assert len(model.cascades[0].ends) == 2
    assert totals[0] == totals[1] and totals[0][0] <= 25 and totals[0][1] <= 1


def test_a_cascade_depends_on_neither_the_batches_nor_the_blocks_of_stumps(standin, scenes, monkeypatch):
    monkeypatch.setattr(batching, "_CPU_BATCH_PIXELS", 1)
    monkeypatch.setattr(tallies, "_GPU_BLOCK", 3)
    expected = train(scenes.train[:12], "cpu").cascades[0]
    with standin():
        found = train(scenes.train[:12], "cuda").cascades[0].cpu()
    assert max(expected.stage_sizes()) > 3
    torch.testing.assert_close(found.state_dict(), expected.state_dict(), atol=0, rtol=0)
