import pytest

from hogdet.errors import HogdetError

ROW = "0 0.2 0.375 0.2 0.25"
CAT = [("cat", 10, 20, 30, 40)]


def one_image(folder, text):
    folder.images("images/a.jpg")
    folder.write("labels/a.txt", text)
    folder.write("labels/classes.txt", "cat\n")


@pytest.mark.parametrize(
    "text",
    [
        ROW,
        f"{ROW} 0.97\r\n\r\n",
        "0,0.2,0.375,0.2,0.25",
        "0, 0.2, 0.375, 0.2, 0.25",
        "0 0,2 0,375 0,2 0,25",
        "0.0\t0.2\t0.375\t0.2\t0.25",
        "0 0.1 0.25 0.3 0.3 0.2 0.5",
    ],
)
def test_spellings_of_a_row(folder, text):
    one_image(folder, text)
    assert folder.boxes("yolo") == {"a": CAT}


def test_slight_overhang(folder):
    one_image(folder, "0 0.5 0.5 1.003 0.5")
    assert folder.read("yolo").train[0].boxes.tolist() == [pytest.approx([-0.15, 20, 100.15, 60])]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("0 20 30 20 20", "like pixels"),
        ("1 0.2 0.2 0.1 0.1", "class 1 is not"),
        ("0 0.2 0.2", "expected 'class"),
    ],
)
def test_refused_rows(folder, row, message):
    one_image(folder, f"{ROW}\n{row}")
    with pytest.raises(HogdetError, match=rf"a\.txt:2: .*{message}"):
        folder.read("yolo")


@pytest.mark.parametrize(
    ("pattern", "config"),
    [
        ("{split}/{kind}", "train: ../train/images\nval: ../val/images\ntest: ../test/images\nnames: [cat]"),
        (
            "{kind}/{split}",
            "path: /gone/data\ntrain: images/train\nval: [images/val]\ntest:\nnames:\n  0: cat",
        ),
        ("{kind}/{split}", "train: C:\\data\\images\\train\nval: C:\\data\\images\\val\nnames: [cat]"),
        ("{split}/{kind}", "names: [cat]"),
        ("{kind}/{split}", "names: [cat]"),
    ],
)
def test_layouts(folder, pattern, config):
    for split in ("train", "val"):
        folder.images(pattern.format(split=split, kind="images") + f"/{split}.jpg")
        folder.write(pattern.format(split=split, kind="labels") + f"/{split}.txt", ROW)
    folder.write("data.yaml", config)
    assert (folder.boxes("yolo"), folder.boxes("yolo", "test")) == ({"train": CAT}, {"val": CAT})


def test_darknet_layout(folder):
    folder.images("obj_train_data/a.jpg")
    folder.write("obj_train_data/a.txt", ROW)
    folder.write("obj.names", "cat")
    folder.write("train.txt", "data/obj_train_data/a.jpg")
    assert folder.boxes("yolo") == {"a": CAT}


def test_class_names_stay_text(folder):
    one_image(folder, f"{ROW}\n1{ROW[1:]}")
    folder.write("data.yaml", "names: [no, 007]")
    assert folder.read("yolo").train[0].labels == ("no", "007")


def test_missing_empty_and_adjacent_labels_are_counted_apart(folder):
    one_image(folder, ROW)
    folder.images("images/missing.jpg", "images/empty.jpg", "images/beside.jpg")
    folder.write("labels/empty.txt", "")
    folder.write("images/beside.txt", ROW)
    assert folder.boxes("yolo") == {"a": CAT, "beside": CAT, "empty": []}
    counts = [note.rpartition(": ")[2] for note in folder.read("yolo").notes]
    assert counts == ["1 (beside.txt)", "1 (empty.txt)", "1 (missing.jpg)"]
    assert folder.boxes("yolo", missing_is_empty=True)["missing"] == []


def test_no_label_matches(folder):
    folder.images("images/a.jpg")
    folder.write("labels/b.txt", ROW)
    with pytest.raises(HogdetError, match="no image has a label file"):
        folder.read("yolo")
