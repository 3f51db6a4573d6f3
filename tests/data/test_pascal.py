import pytest

from hogdet.data import read_dataset
from hogdet.errors import HogdetError

CAT = ("cat", 11, 21, 30, 40)
READ_CAT = ("cat", 10, 20, 30, 40)


def pascal_text(image, origin, *labels):
    lines = [
        "# PASCAL Annotation Version 1.00",
        f'Image filename : "{image}"',
        "Image size (X x Y x C) : 100 x 80 x 3",
        'Database : "The INRIA Rhône-Alpes Annotated Person Database"',
        f"# Top left pixel co-ordinates : ({origin}, {origin})",
    ]
    for index, label in enumerate(labels, 1):
        lines.append(f'Center point on object {index} "{label}" (X, Y) : (15, 25)')
        lines.append(f'Bounding box for object {index} "{label}" (Xmin, Ymin) - (Xmax, Ymax) : (10, 20) - (30, 40)')
    return "\n".join(lines)


@pytest.mark.parametrize("size", ["", "<size><width>0</width><height>0</height></size>"])
def test_voc_coordinates(folder, size):
    folder.images("a.jpg")
    folder.voc("a.xml", ("cat", 0, 1.5, 30.25, 40), extra=size)
    assert folder.boxes("voc") == {"a": [("cat", -1, 0.5, 30.25, 40)]}
    splits = folder.read("voc")
    assert (splits.train[0].size, splits.train[0].difficult.tolist(), splits.notes) == (
        (80, 100),
        [False],
        [],
    )


def test_voc_parts_and_tag_order(folder):
    folder.images("a.jpg")
    corners = "<xmin>1</xmin><ymin>1</ymin><xmax>5</xmax><ymax>5</ymax>"
    part = f"<part><name>head</name><bndbox>{corners}</bndbox></part>"
    box = "<bndbox><ymax>40</ymax><xmax>30</xmax><xmin>11</xmin><ymin>21</ymin></bndbox>"
    folder.write(
        "a.xml",
        f"<annotation><object>{part}{box}<difficult>1</difficult><name>cat</name></object></annotation>",
    )
    assert folder.boxes("voc") == {"a": [READ_CAT]}
    assert folder.read("voc").train[0].difficult.tolist() == [True]


@pytest.mark.parametrize(
    ("stem", "filename", "image"),
    [
        ("a", "decoy.jpg", "a.jpg"),
        ("a", "a", "a.JPG"),
        ("a.v1.rf.2", "", "a.v1.rf.2.png"),
        ("labels_1", r"C:\Users\me\a.jpg", "a.jpg"),
    ],
)
def test_voc_finds_the_image(folder, stem, filename, image):
    folder.images(f"JPEGImages/{image}", "JPEGImages/decoy.jpg", "SegmentationClass/a.png")
    folder.voc(f"Annotations/{stem}.xml", CAT, extra=f"<filename>{filename}</filename>")
    assert list(folder.boxes("voc")) == [image.rpartition(".")[0]]
    assert folder.read("voc").notes == ["Images without an annotation file, left out: 1 (decoy.jpg)"]


def test_voc_refuses_two_candidates_or_none(folder):
    folder.voc("a.xml", CAT)
    with pytest.raises(HogdetError, match=r"a\.xml: no image 'a'"):
        folder.read("voc")
    folder.images("a.jpg", "a.png")
    with pytest.raises(HogdetError, match=r"could be .*a\.jpg or .*a\.png"):
        folder.read("voc")


@pytest.fixture
def devkit(folder):
    for name in "abc":
        folder.images(f"VOCdevkit/VOC2007/JPEGImages/{name}.jpg")
        folder.voc(f"VOCdevkit/VOC2007/Annotations/{name}.xml", CAT)
    for split, text in {
        "train": "a",
        "val": "b",
        "trainval": "a\nb",
        "test": "c",
        "cat_val": "a -1\nb  1",
    }.items():
        folder.write(f"VOCdevkit/VOC2007/ImageSets/Main/{split}.txt", text)
    return folder


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, ["ab", "", "c"]),
        ({"val": "val"}, ["a", "b", "c"]),
        ({"test": "val"}, ["a", "", "b"]),
        ({"train": "train"}, ["a", "b", "c"]),
        ({"train": "cat_val", "val": False}, ["ab", "", "c"]),
        ({"train": False}, ["", "", "c"]),
        ({"test": False}, ["ab", "", ""]),
    ],
)
def test_voc_splits(devkit, options, expected):
    splits = devkit.read("voc", **options)
    assert splits.name == "VOC2007"
    assert ["".join(s.name for s in split) for split in (splits.train, splits.val, splits.test)] == expected


def test_voc_test_list_whose_annotations_are_withheld(devkit):
    devkit.write("VOCdevkit/VOC2007/ImageSets/Main/test.txt", "secret")
    assert devkit.read("voc").test == []
    devkit.write("VOCdevkit/VOC2007/ImageSets/Main/test.txt", "c\nlost")
    splits = devkit.read("voc")
    assert len(splits.test) == 1 and "test.txt:2: no image 'lost'" in splits.notes[0]


def test_voc_root_above_two_years(devkit):
    devkit.voc("VOCdevkit/VOC2012/Annotations/a.xml")
    with pytest.raises(HogdetError, match=r"several datasets.*VOC2007.*VOC2012"):
        devkit.read("voc")
    assert len(read_dataset("voc", devkit.root / "VOCdevkit/VOC2007").train) == 2


def test_voc_folder_for_each_split(folder):
    for split in ("train", "valid", "test"):
        folder.images(f"{split}/{split}_1.jpg")
        folder.voc(f"{split}/{split}_1.xml", CAT)
    assert folder.boxes("voc", "val") == {"valid_1": [READ_CAT]}


@pytest.mark.parametrize(("origin", "box"), [(0, (10, 20, 31, 41)), (1, (9, 19, 30, 40))])
def test_pascal_text_origin_and_labels(folder, origin, box):
    folder.images("PNGImages/a.png", "PNGImages/b.png")
    folder.write("Annotation/a.txt", pascal_text("x/a.png", origin, "PASpersonWalking", "PAScarRearTruncDifficult"))
    folder.write("Annotation/b.txt", pascal_text("x/b.png", origin, "PASnull_annotated"))
    assert folder.boxes("pascal_txt") == {"a": [("person", *box), ("car", *box)], "b": []}
    assert folder.read("pascal_txt").train[0].difficult.tolist() == [False, True]


@pytest.mark.parametrize("suffix", ["png", "jpg"])
def test_inria(folder, suffix):
    for split in ("Train", "Test"):
        base = f"INRIAPerson/{split}"
        folder.images(f"{base}/pos/a.{suffix}", f"{base}/neg/b.{suffix}")
        folder.write(f"{base}/annotations/a.txt", pascal_text(f"{split}/pos/a.png", 0, "PASperson"), "latin-1")
        folder.write(f"{base}/pos.lst", f"{split}/pos/a.png\n")
    folder.images("INRIAPerson/train_64x128_H96/pos/crop.png")
    person = [("person", 10, 20, 31, 41)]
    assert folder.boxes("inria") == folder.boxes("inria", "test") == {"a": person, "b": []}
    assert folder.boxes("inria", "test", test="Test/pos.lst") == {"a": person}
