import pytest

from hogdet.data import read_dataset
from hogdet.data.formats.recognition import recognise
from hogdet.errors import HogdetError

VOC, YOLO = "<annotation></annotation>", "0 0.5 0.5 0.2 0.2"
COCO = '{"images": [], "annotations": [], "categories": []}'


@pytest.mark.parametrize(
    ("format", "files"),
    [
        ("voc", {"Annotations/a.xml": VOC, "boxes.csv": ""}),
        ("voc", {"VOCdevkit/VOC2007/Annotations/a.xml": VOC}),
        ("voc", {"train/a.xml": VOC, "test/b.xml": VOC, "notes.json": "{}"}),
        ("coco", {"annotations/instances_train.json": COCO}),
        ("coco", {"train/_annotations.coco.json": COCO, "README.txt": "Exported"}),
        ("yolo", {"data.yaml": "names: [a]"}),
        ("yolo", {"labels/train/a.txt": YOLO, "images/train/a.png": ""}),
        ("yolo", {"a.txt": YOLO}),
        ("csv", {"train.csv": ""}),
        ("imglab", {"training.xml": "<?xml version='1.0'?><dataset></dataset>"}),
        ("inria", {"INRIA/Train/annotations/a.txt": "# PASCAL Annotation", "INRIA/Train/pos/a.png": ""}),
        ("pascal_txt", {"Annotation/a.txt": "# Compatible with PASCAL Annotation Version 1.00"}),
        ("idl", {"a.idl": ""}),
        ("crops", {"train/pos/a.png": "", "test.csv": ""}),
    ],
)
def test_plain_layouts_are_recognised(folder, format, files):
    for name, content in files.items():
        folder.write(name, content)
    assert recognise(folder.root) == format


def test_other_folders_are_refused_with_what_to_type(folder):
    folder.images("pos/a.jpg")
    folder.write("info.dat", "pos/a.jpg 1 5 5 20 20")
    with pytest.raises(HogdetError, match=r"no annotations.*dataset=voc, dataset=coco"):
        recognise(folder.root)
    folder.write("a.xml", VOC)
    folder.write("a.txt", YOLO)
    with pytest.raises(HogdetError, match=r"one of dataset=voc, dataset=yolo\."):
        recognise(folder.root)
    assert recognise(folder.root, ["elsewhere/a.csv"]) == "csv"


@pytest.mark.parametrize(
    ("format", "options", "message"),
    [
        ("synthetic", {}, "generated, not read"),
        ("csv", {"one_based": True}, "one_based does not apply"),
        ("csv", {"one_based": "no"}, "must be true or false"),
        ("csv", {"test": True}, "test=True: give one split"),
        ("csv", {"test": ""}, "give one split"),
        ("csv", {"val": ["a", "b"]}, "give one split"),
        ("csv", {"train": 0}, "only val and test can be fractions"),
        ("csv", {"val": 0.3}, "from one training image"),
        ("imglab", {"label": "cat"}, "label=cat has no effect"),
    ],
)
def test_keys_that_would_have_no_effect_are_refused(folder, format, options, message):
    folder.images("a.jpg")
    folder.write("a.csv", "file,xmin,ymin,xmax,ymax\na.jpg,0.1,0.1,0.5,0.5")
    box = "<box left='1' top='1' width='9' height='9'><label>dog</label></box>"
    folder.write("a.xml", f"<dataset><images><image file='a.jpg'>{box}</image></images></dataset>")
    with pytest.raises(HogdetError, match=message):
        folder.read(format, **options)


def test_an_empty_root_is_not_the_working_directory():
    with pytest.raises(HogdetError, match="no such folder"):
        read_dataset("voc", "")


def test_generated_scenes_follow_their_keys():
    assert read_dataset("synthetic", test=0, train_images=1).test == []
    with pytest.raises(HogdetError, match="test_images must be a whole number"):
        read_dataset("synthetic", test_images=-3)


def test_every_picture_in_a_folder_is_read_or_counted(folder):
    folder.images("pos/a.avif", "pos/b.jp2")
    folder.write("pos/c.heic", "")
    splits = folder.read("crops")
    assert [sample.name for sample in splits.train] == ["a", "b"]
    assert splits.notes == ["Pictures in a format that cannot be read, left out: 1 (c.heic)"]
