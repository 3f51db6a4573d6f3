import pytest

from hogdet.data import read_dataset
from hogdet.data.formats.recognition import recognise
from hogdet.data.layout.tree import Tree
from hogdet.data.notes import Notes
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
        ("yolo", {"labels/train/a.txt": YOLO, "images/train/a.png": ""}),
        ("yolo", {"a.txt": YOLO}),
        ("yolo", {"data.yaml": "names: [a]"}),
        ("csv", {"train.csv": "file,x,y,w,h"}),
        ("imglab", {"training.xml": "<?xml version='1.0'?><dataset></dataset>"}),
        ("inria", {"INRIA/Train/annotations/a.txt": "# PASCAL Annotation", "INRIA/Train/pos/a.png": ""}),
        ("pascal_txt", {"Annotation/a.txt": "# Compatible with PASCAL Annotation Version 1.00"}),
        ("idl", {"a.idl": '"a.png";'}),
        ("crops", {"train/pos/a.png": "", "test.csv": ""}),
    ],
)
def test_plain_layouts_are_recognised(folder, format, files):
    for name, content in files.items():
        folder.write(name, content)
    assert recognise(Tree(folder.root), [], Notes()) == format


def test_a_home_made_format_is_shown_the_shortest_way_in(folder):
    folder.images("a_test.jpg")
    folder.write("a.txt", "466 441 493 470 3")
    with pytest.raises(HogdetError, match=r"1 images, 1 \.txt.*'466 441.*filename,class,xmin.*dataset=voc"):
        folder.read(None)


def test_of_two_formats_one_is_taken_only_if_they_agree(folder):
    folder.images("a.jpg")
    folder.voc("a.xml", ("cat", 41, 33, 60, 48))
    folder.write("a.txt", YOLO)
    assert folder.read(None).notes[:2] == ["The same labels are there as yolo (a.txt).", "Read as dataset=voc."]
    folder.voc("a.xml", ("cat", 1, 1, 20, 20))
    with pytest.raises(HogdetError, match=r"voc \(a\.xml\) and yolo \(a\.txt\).*one of dataset=voc, dataset=yolo\."):
        folder.read(None)
    folder.write("elsewhere/b.csv", "file,x,y,w,h\na.jpg,5,5,9,9")
    assert folder.read(None, train="elsewhere/b.csv").format == "csv"
    folder.write("a.txt", f"{YOLO} 0.8")
    (folder.root / "elsewhere/b.csv").unlink()
    assert folder.read(None).format == "voc"


def test_the_format_that_has_a_test_split_is_preferred(folder):
    for name, split in (("a", "train"), ("b", "test")):
        folder.images(f"images/{name}.jpg")
        folder.voc(f"annotations/{name}.xml", ("cat", 11, 21, 30, 40))
        folder.write(f"data/{split}_labels.csv", f"filename,class,xmin,ymin,xmax,ymax\n{name}.jpg,cat,11,21,30,40")
    splits = folder.read(None)
    assert (splits.format, len(splits.train), len(splits.test)) == ("csv", 1, 1)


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
