import numpy as np
import pytest
import torch
from PIL import Image

from hogdet.data import read_image
from hogdet.errors import HogdetError

IGNORED = "<box top='0' left='0' width='9' height='9' ignore='1'/>"


def imglab(folder, boxes):
    folder.images("a.jpg")
    folder.write("training.xml", f"<dataset><images><image file='a.jpg'>{boxes}</image></images></dataset>")


def test_imglab_without_labels(folder):
    imglab(folder, f"<box top='20' left='10' width='20' height='20'><part name='0' x='1' y='2'/></box>{IGNORED}")
    assert folder.boxes("imglab", label="face") == {"a": [("face", 10, 20, 30, 40), ("face", 0, 0, 9, 9)]}
    assert folder.read("imglab").train[0].difficult.tolist() == [False, True]


def test_imglab_unlabelled_ignore_region_holds_for_every_class(folder):
    boxes = [f"<box top='20' left='10' width='20' height='20'><label>{name}</label></box>" for name in "ab"]
    imglab(folder, "".join(boxes) + IGNORED)
    (sample,) = folder.read("imglab").train
    assert (sample.labels, sample.difficult.tolist()) == (tuple("abab"), [False, False, True, True])


def test_idl(folder):
    folder.images("left/a.png", "left/b.png", "left/c.png", "left/unlisted.png")
    lines = (
        '"left/a.png": (30, 40, 10, 20):-1, (1, 2, 8, 9):-1;',
        '"left/b.png";',
        '"left/c.png": (1, 2, 8, 9).',
    )
    folder.write("seq.idl", "\n".join(lines))
    small = ("person", 1, 2, 8, 9)
    assert folder.boxes("idl", label="person") == {
        "a": [("person", 10, 20, 30, 40), small],
        "b": [],
        "c": [small],
    }
    assert folder.read("idl").notes == []
    assert not folder.read("idl").train[0].difficult.any()


def test_idl_refuses_a_broken_box(folder):
    folder.images("a.png")
    folder.write("seq.idl", '"a.png";\n"a.png": (1, 2, 8);')
    with pytest.raises(HogdetError, match=r"seq\.idl:2: expected"):
        folder.read("idl")


def test_crops_of_both_kinds_are_padded_by_reflection(folder):
    for kind in ("pos", "neg"):
        (folder.root / kind).mkdir()
        noise = np.random.default_rng(0).integers(0, 256, (20, 50), dtype=np.uint8)
        Image.fromarray(noise).save(folder.root / kind / "0.png")
    positive, negative = folder.read("crops").train
    assert (positive.name, negative.name) == ("pos/0.png", "neg/0.png")
    assert (positive.boxes.tolist(), negative.boxes.shape) == ([[10, 10, 60, 30]], (0, 4))
    expected = torch.nn.functional.pad(read_image(folder.root / "pos/0.png"), [10] * 4, mode="reflect")
    for sample in (positive, negative):
        assert sample.size == (40, 70)
        assert torch.equal(sample.image(), expected)


def test_crops_share_their_class_with_the_test_scenes(folder):
    folder.images("train/pos/a.png", "train/neg/b.png", "test/c.png")
    folder.write("test.csv", "filename,class,xmin,ymin,xmax,ymax\ntest/c.png,car,10,20,30,40")
    assert folder.read("crops", test=False).train[0].labels == ("car",)
    assert folder.boxes("crops", "test") == {"c": [("car", 10, 20, 30, 40)]}
    assert folder.read("crops", label="auto").test[0].labels == ("auto",)
