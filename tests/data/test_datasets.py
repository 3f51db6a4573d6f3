"""What all formats share: repairs, splits, classes and configs."""

import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from hogdet.data import read_dataset, select_classes
from hogdet.data.formats.registry import FORMATS
from hogdet.data.synthetic.synthetic import synthetic_splits
from hogdet.errors import HogdetError

CONFIGS = Path(__file__).parents[2] / "conf" / "dataset"


def names(samples):
    return {sample.name for sample in samples}


@pytest.fixture
def undivided(folder):
    for index in range(30):
        folder.images(f"{index}.jpg")
        folder.voc(f"{index}.xml", ("cat", 11, 21, 30, 40))
    return folder


def test_boxes_are_repaired_and_counted(folder):
    folder.images("a.jpg")
    good, overhanging, inverted = (11, 21, 30, 40), (91, 1, 120, 9), (9, 9, 3, 3)
    corners = good, good, overhanging, inverted, (5, 5, 5, 5), (201, 1, 220, 9)
    folder.voc("a.xml", *(("cat", *box) for box in corners), extra="<size><width>9</width><height>9</height></size>")
    splits = folder.read("voc")
    assert splits.train[0].size == (80, 100)
    assert splits.train[0].boxes.tolist() == [[10, 20, 30, 40], [90, 0, 120, 9], [2, 2, 9, 9]]
    for word, note in zip(["size", "overhang", "Inverted", "area", "outside", "Duplicated"], splits.notes, strict=True):
        assert word in note and note.endswith(": 1 (a.jpg)")


def test_a_box_too_thin_for_float32_is_dropped(folder):
    folder.images("a.jpg")
    folder.write("a.csv", "file,x,y,w,h\na.jpg,50,50,9,1e-9")
    assert folder.boxes("csv") == {"a": []}


def test_litter_has_no_effect_and_nothing_is_written(undivided):
    before = undivided.boxes("voc"), undivided.read("voc").notes
    for name in (".DS_Store", "._0.xml", "._0.jpg", "Thumbs.db", "__MACOSX/Annotations/0.xml"):
        undivided.write(name, "\0\5\26")
    files = {path: path.stat().st_mtime_ns for path in undivided.root.rglob("*")}
    assert (undivided.boxes("voc"), undivided.read("voc").notes) == before
    assert {path: path.stat().st_mtime_ns for path in undivided.root.rglob("*")} == files


def test_undivided_data_gets_a_seeded_test_split(undivided):
    splits = undivided.read("voc", val=0.25)
    assert (len(splits.train), len(splits.val), len(splits.test)) == (18, 6, 6)
    assert len(names(splits.train + splits.val + splits.test)) == 30
    assert "Held out 6 training images as test, with seed 0." in splits.notes
    assert names(undivided.read("voc", seed=1).test) != names(splits.test)
    assert len(undivided.read("voc", test=0).train) == len(undivided.read("voc", train="all").train) == 30


def test_skipping_a_split_leaves_the_others_alone(undivided):
    full = undivided.read("voc", val=0.25)
    no_train, no_test = (
        undivided.read("voc", val=0.25, train=False),
        undivided.read("voc", val=0.25, test=False),
    )
    assert (no_train.train, names(no_train.val), names(no_train.test)) == (
        [],
        names(full.val),
        names(full.test),
    )
    assert (names(no_test.train), no_test.test) == (names(full.train), [])


def test_images_in_both_splits_do_not_train(undivided):
    undivided.write("few.txt", "1\n2")
    notes = undivided.read("voc", train="all", test="few.txt").notes
    assert notes == ["Images in both train and test, left out of train: 2 (1.jpg, 2.jpg)"]


def test_default_training_images_exclude_a_named_test_list(undivided):
    undivided.write("few.txt", "1\n2")
    splits = undivided.read("voc", test="few.txt")
    assert (len(splits.train), names(splits.test), splits.notes) == (28, {"1", "2"}, [])


@pytest.mark.parametrize(
    ("format", "options", "message"),
    [
        ("vok", {}, "Unknown dataset format 'vok'.*voc"),
        ("voc", {"colour": 1}, "no option 'colour'"),
        ("voc", {"test": "nope"}, "test=nope: no such split.*all"),
        ("voc", {"val": 1.5}, "fraction of 1.5"),
        ("coco", {}, "found no training split"),
    ],
)
def test_wrong_settings(undivided, format, options, message):
    with pytest.raises(HogdetError, match=message):
        undivided.read(format, **options)


def test_missing_root(tmp_path):
    with pytest.raises(HogdetError, match="no such folder"):
        read_dataset("voc", tmp_path / "gone")


def test_select_classes(folder):
    folder.images("a.jpg")
    rows = [
        "file,class,x,y,w,h,difficult",
        "a,dog,1,1,9,9,0",
        "a,dog,2,2,9,9,0",
        "a,7,1,1,9,9,",
        "a,owl,1,1,9,9,1",
    ]
    folder.write("a.csv", "\n".join(rows))
    samples = folder.read("csv").train
    assert select_classes(samples, None) == ["7", "dog"]
    assert select_classes(samples, ["dog", 7]) == ["dog", "7"]
    with pytest.raises(HogdetError, match=r"'cat'\. The data has: 7 \(1\), dog \(2\)"):
        select_classes(samples, ["cat"])
    with pytest.raises(HogdetError, match="no boxes"):
        select_classes([], None)


@pytest.mark.parametrize("format", ["synthetic", *FORMATS])
def test_configs_change_no_default(format):
    defaults = (FORMATS[format].__init__ if format in FORMATS else synthetic_splits).__kwdefaults__ or {}
    common = {
        "format": format,
        "root": "???" if format in FORMATS else None,
        "train": None,
        "val": None,
        "test": None,
    }
    assert yaml.safe_load((CONFIGS / f"{format}.yaml").read_text()) == common | defaults


@pytest.mark.slow
def test_import_is_light():
    code = "import sys, hogdet.data; sys.exit(bool({'torchvision', 'matplotlib'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], cwd=CONFIGS.parents[1]).returncode == 0
