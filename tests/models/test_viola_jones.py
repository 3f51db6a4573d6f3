"""Cascades against OpenCV, whose package brings both the files and the reference."""

import copy
import re
from pathlib import Path

import cv2
import pytest
import skimage.data
import torch

import hogdet
from hogdet.models.viola_jones import ViolaJones
from hogdet.ops.boxes import iou

CASCADES = Path(cv2.data.haarcascades)
STUMPS = CASCADES / "haarcascade_frontalface_default.xml"
KINDS = ["frontalface_default", "frontalface_alt2", "eye_tree_eyeglasses", "smile", "license_plate_rus_16stages"]


@pytest.fixture(scope="module")
def portrait():
    return torch.tensor(skimage.data.astronaut()).permute(2, 0, 1)[:, 20:241, 120:353]


def opencv(path, image, *arguments, **options):
    grey = cv2.cvtColor(image.permute(1, 2, 0).contiguous().numpy(), cv2.COLOR_RGB2GRAY)
    boxes = torch.tensor(cv2.CascadeClassifier(str(path)).detectMultiScale(grey, *arguments, **options)).view(-1, 4)
    return torch.cat([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]], 1).float()


def shortened(name, stages):
    """The first few stages, which pass many windows whatever the image shows."""
    model = hogdet.load(CASCADES / f"haarcascade_{name}.xml")
    cascade = model.cascades[0]
    for table, buffer in list(cascade.named_buffers()):
        setattr(cascade, table, buffer[: stages if table in ("ends", "thresholds") else cascade.ends[stages - 1]])
    return model


@pytest.mark.parametrize("name", KINDS)
@pytest.mark.slow
def test_an_imported_cascade_finds_opencv_s_very_boxes(portrait, name, tmp_path):
    path = CASCADES / f"haarcascade_{name}.xml"
    assert sorted(hogdet.load(path)([portrait])[0]["boxes"].tolist()) == sorted(opencv(path, portrait).tolist())
    hogdet.save(model := shortened(name, 4), path := tmp_path / "short.xml")
    boxes = sorted(opencv(path, portrait).tolist())
    assert boxes and sorted(model([portrait])[0]["boxes"].tolist()) == boxes


@pytest.mark.parametrize("name", KINDS[:2])
def test_faces_in_photos_are_opencv_s(real_data, name):
    path = CASCADES / f"haarcascade_{name}.xml"
    images = [hogdet.read_image(file) for file in sorted((real_data / "faces").glob("*.jpg"))]
    found = [sorted(one["boxes"].tolist()) for one in hogdet.load(path)(images)]
    assert found == [sorted(opencv(path, image).tolist()) for image in images] and sum(map(len, found)) > 40


@pytest.mark.parametrize("name", KINDS)
@pytest.mark.slow
def test_kernels_and_definitions_detect_alike(portrait, name):
    model, images = shortened(name, 5), [portrait[:, 30:160, 30:181], portrait[:, :30, :70], portrait[:, :5, :3]]
    model.max_scale = 1.3
    with hogdet.backend("definitions"):
        expected = model.detect_all(images)
    assert len(expected[0]["boxes"])
    torch.testing.assert_close(model.detect_all(images), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("name", KINDS)
def test_xml_goes_out_and_in_unchanged(name, tmp_path):
    hogdet.save(model := shortened(name, 6), tmp_path / "a.xml")
    torch.testing.assert_close(hogdet.load(tmp_path / "a.xml").tensors(), model.tensors(), atol=0, rtol=0)


def test_a_trained_cascade_runs_in_opencv_with_the_arguments_in_its_file(models, scenes, tmp_path):
    both = copy.deepcopy(models("viola_jones"))
    with pytest.raises(hogdet.HogdetError, match="of one class"):
        hogdet.save(both, tmp_path / "both.xml")
    model = ViolaJones(both.categories[1:], both.cascades[1:])
    model.score_thresh = both.score_thresh
    hogdet.save(model, path := tmp_path / "robot.xml")
    factor, neighbours, *size = re.search(r"image, (.*), (\d+), minSize=\((\d+), (\d+)\)", path.read_text()).groups()
    shared = ours = theirs = 0
    for image in (sample.image() for sample in scenes.test):
        a, b = (
            model([image])[0]["boxes"],
            opencv(path, image, float(factor), int(neighbours), minSize=[*map(int, size)]),
        )
        shared, ours, theirs = shared + int((iou(a[:, None], b) > 0.99).sum()), ours + len(a), theirs + len(b)
    assert shared > 5 and shared >= 0.95 * max(ours, theirs)


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.replace('"1.0"', '"1.0" encoding="UTF-16"', 1).encode("utf-16"),
        lambda text: f"\n  {text}".encode(),
        lambda text: text.replace("<!--", "<!-- ---- caf\xe9", 1).encode("cp1252"),
    ],
    ids=["windows", "utf-16", "leading space", "careless comment"],
)
def test_a_file_that_an_editor_saved_reads_the_same(change, tmp_path):
    source = CASCADES / "haarcascade_smile.xml"
    (tmp_path / "a.XML").write_bytes(change(source.read_text()))
    torch.testing.assert_close(hogdet.load(tmp_path / "a.XML").tensors(), hogdet.load(source).tensors())


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (">HAAR<", ">LBP<", "LBP features"),
        ("</opencv_storage>", "", "not well-formed"),
        ("stages>", "steps>", "not an OpenCV cascade"),
        ("<width>24", "<width>12", "rectangle is not valid"),
        ("<height>24</height>", "", "lacks a <height>"),
        ("0 -1 0 ", "0 -1 -1 ", "refers to"),
        ("0 -1 0 ", "0 -7 0 ", "refers to"),
        ("0 -1 0 ", "5 -1 0 ", "refers to"),
        ("-3.1511999666690826e-02", "nan", "tree is not valid"),
    ],
)
def test_a_wrong_file_is_named(old, new, message, tmp_path):
    (tmp_path / "a.xml").write_text(STUMPS.read_text().replace(old, new))
    with pytest.raises(hogdet.HogdetError, match=f"cannot load .*a.xml: .*{message}"):
        hogdet.load(tmp_path / "a.xml")
