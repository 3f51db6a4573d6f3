"""Finding images, labels, splits and class lists, whatever the format."""

import pytest

from hogdet.errors import HogdetError

ROW = "0 0.2 0.375 0.2 0.25"
HEADER = "filename,class,xmin,ymin,xmax,ymax"
CAT = [("cat", 10, 20, 30, 40)]


def label(folder, format, stem, name="cat"):
    if format == "voc":
        folder.voc(f"{stem}.xml", (name, 11, 21, 30, 40))
    elif format == "labelme":
        folder.write(f"{stem}.json", {"shapes": [{"label": name, "points": [[10, 20], [30, 40]]}]})
    else:
        rows = {
            "yolo": f"{name}{ROW[1:]}",
            "dota": f"10 20 30 20 30 40 10 40 {name} 0",
            "kitti": f"{name} 0.0 0 -1.2 10 20 30 40 1 1 1 1 1 1 1",
        }
        folder.write(f"{stem}.txt", rows[format])


def table(folder, file, *names):
    folder.write(file, "\n".join([HEADER, *(f"{name},cat,10,20,30,40" for name in names)]))


@pytest.mark.parametrize("format", ["voc", "labelme", "yolo", "dota", "kitti"])
@pytest.mark.parametrize(
    ("images", "labels"),
    [
        ("{}", "{}"),
        ("Fotos/{}", "Etiketten/{}"),
        ("x/y/z/{}/img", "x/y/z/{}/ann"),
        ("{}_images", "{}_labels"),
        ("IMAGES/{}/day", "gt/{}/DAY"),
    ],
)
def test_any_nesting_with_names_that_repeat_between_splits(folder, format, images, labels):
    for split in ("Training", "valid", "TEST"):
        folder.images(f"{images.format(split)}/001.JPG")
        label(folder, format, f"{labels.format(split)}/001", split.lower())
    splits = folder.read(None)
    assert splits.format == format
    for split, (sample,) in {"Training": splits.train, "valid": splits.val, "TEST": splits.test}.items():
        assert (sample.path.parent, sample.labels) == (folder.root / images.format(split), (split.lower(),))
        assert sample.boxes.tolist() == [[10, 20, 30, 40]]


def test_many_folders_with_one_file_name(folder):
    for name in (f"site{site}/cam{camera}" for site in range(4) for camera in range(4)):
        folder.images(f"images/{name}/0.png")
        label(folder, "voc", f"labels/{name}/0", name)
    assert [sample.name for sample in folder.read(None).train if sample.name != f"{sample.labels[0]}/0.png"] == []


def test_a_label_never_takes_a_mask_or_another_folders_image(folder):
    folder.images(*(f"images/{name}.jpg" for name in ("north/1", "north/2", "south/1", "south/3")), "masks/4.png")
    for name in ("north/1", "north/2", "north/3", "north/4", "south/1"):
        label(folder, "voc", f"labels/{name}")
    assert folder.paths()[0] == ["images/north/1.jpg", "images/north/2.jpg", "images/south/1.jpg"]


def test_a_missing_training_image_is_not_replaced_by_a_test_image(folder):
    folder.images("train/1.jpg", "train/2.jpg", "test/3.jpg")
    table(folder, "train.csv", "1.jpg", "2.jpg", "3.jpg")
    assert folder.paths() == [["train/1.jpg", "train/2.jpg"], [], []]


@pytest.mark.parametrize(
    ("written", "stored"),
    [
        ("day/1.png", "day_1.png"),
        ("a%20b.png", "x/a b.png"),
        ("a b.png", "a%20b.png"),
        ("caf%C3%A9.png", "café.png"),
        (r"D:\old\A.PNG", "new/a.jpg"),
        ("s3://bucket/a.png?signature=1", "a.png"),
        ("/data/local-files/?d=set%2Fa.png", "set/a.png"),
        ("/data/upload/3/1f0c2a9b-a.png", "a.png"),
        ("a.dds", "a.dds"),
    ],
)
def test_names_from_elsewhere(folder, written, stored):
    folder.images(stored)
    table(folder, "boxes.csv", written)
    assert folder.paths()[0] == [stored]


def test_two_names_for_one_flattened_file_are_left_out(folder):
    folder.images("1.png", "2.png", "3.png", "4.png")
    table(folder, "boxes.csv", "day/1.png", "night/1.png", "day/2.png", "day/3.png", "night/4.png")
    assert folder.paths()[0] == ["2.png", "3.png", "4.png"]
    assert "could both be 1.png" in folder.read(None).notes[1]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("obj.names", "cat"),
        ("labels/classes.txt", "cat\r\n\r\n"),
        ("meta/Labels.TXT", "cat"),
        ("_darknet.labels", "cat"),
        ("predefined_classes.txt", "0 cat\n1 dog"),
        ("notes.json", {"categories": [{"id": 0, "name": "cat"}]}),
        ("classes.json", ["cat"]),
        ("config/pets.yml", "Names:\n  0: cat"),
    ],
)
def test_class_lists(folder, name, content):
    folder.images("images/a.jpg")
    folder.write("labels/a.txt", ROW)
    folder.write(name, content)
    assert folder.boxes(None) == {"a": CAT}


def test_each_export_keeps_its_own_class_list_and_splits(folder):
    for export, name in (("one", "cat"), ("two", "dog")):
        folder.write(f"{export}/data.yaml", f"train: a/images\nval: b/images\nnames: [{name}]")
        for split in "ab":
            folder.images(f"{export}/{split}/images/0.jpg")
            folder.write(f"{export}/{split}/labels/0.txt", ROW)
    splits = folder.read(None)
    assert [sample.labels for sample in splits.train + splits.test] == [("cat",), ("dog",)] * 2


def test_a_config_may_name_folders_beside_the_root(folder):
    for split in ("train", "valid"):
        folder.images(f"{split}/images/{split}.jpg")
        folder.write(f"{split}/labels/{split}.txt", ROW)
    folder.write("config/data.yaml", "train: ../train/images\nval: ../valid/images\nnames: [cat]")
    folder.root /= "config"
    assert (folder.boxes("yolo"), folder.boxes("yolo", "test")) == ({"train": CAT}, {"valid": CAT})
    folder.write("one.txt", str(folder.root.parent / "valid/images/valid.jpg"))
    assert folder.boxes(None, train="one.txt", test=False) == {"valid": CAT}


@pytest.mark.parametrize(
    "files",
    [
        {"a.csv": f"{HEADER},usage\ntrain/a,cat,1,1,9,9,Training\ntest/b,cat,1,1,9,9,testing"},
        {"a.csv": f"{HEADER},is_valid\na,cat,1,1,9,9,False\nb,cat,1,1,9,9,True"},
        {"a.csv": f"{HEADER}\na,cat,1,1,9,9\nb,cat,1,1,9,9"},
        {"a.csv": f"{HEADER}\na,cat,1,1,9,9\nb,cat,1,1,9,9", "splits/val_list.txt": "b.jpg"},
        {"labels.csv": f"{HEADER}\na,cat,1,1,9,9\nb,cat,1,1,9,9", "holdout.csv": f"{HEADER}\nb,cat,1,1,9,9"},
        {"labels/a.txt": ROW, "labels/b.txt": ROW},
        {"labels/a.txt": ROW, "labels/b.txt": ROW, "2007_test.txt": "/home/me/b.jpg"},
        {"labels/a.txt": ROW, "labels/b.txt": ROW, "data.yaml": "train: .\nValidation: Test"},
    ],
)
def test_test_data_never_trains(folder, files):
    folder.images("train/a.jpg", "test/b.jpg")
    for name, content in files.items():
        folder.write(name, content)
    assert folder.paths() == [["train/a.jpg"], [], ["test/b.jpg"]]
    assert folder.paths(test=0)[0] == folder.paths(test=False)[0] == ["train/a.jpg"]
    assert folder.paths(train=False)[2] == ["test/b.jpg"]


def test_a_split_column_holds_in_a_named_file(folder):
    folder.images("a.jpg", "b.jpg", "c.jpg")
    folder.write("all.tsv", "file,x,y,w,h,set\na,1,1,9,9,train\nb,1,1,9,9,val\nc,1,1,9,9,test")
    assert folder.paths(train="all.tsv") == [["a.jpg"], ["b.jpg"], ["c.jpg"]]
    assert folder.paths(test="val") == [["a.jpg"], [], ["b.jpg"]]


def test_a_split_column_tells_images_of_one_name_apart(folder):
    folder.images("train/1.jpg", "test/1.jpg")
    folder.write("a.csv", "Bild,x,y,w,h,split\n1.jpg,1,1,9,9,fit train\n1.jpg,1,1,9,9,test")
    assert folder.paths() == [["train/1.jpg"], [], ["test/1.jpg"]]


def test_validation_serves_when_the_test_labels_are_withheld(folder):
    folder.images("a/1.jpg", "b/2.jpg", "c/3.jpg")
    for name in ("a/1.txt", "b/2.txt"):
        folder.write(name, ROW)
    folder.write("my.data", "classes = 1\rtrain = a\rvalid = b\rtest = c\reval = coco")
    assert folder.paths() == [["a/1.jpg"], [], ["b/2.jpg"]]


def test_a_folder_of_trains_is_not_the_training_split(folder):
    for name in ("bus", "train"):
        folder.images(f"{name}/1.jpg")
        label(folder, "voc", f"{name}/1", name)
    assert folder.paths()[0] == ["bus/1.jpg", "train/1.jpg"]


def test_files_are_joined_unless_they_disagree(folder):
    folder.images("a.jpg", "b.jpg")
    table(folder, "monday.csv", "a.jpg")
    table(folder, "tuesday.csv", "b.jpg")
    assert folder.boxes(None) == {"a": CAT, "b": CAT}
    folder.write("again.csv", f"{HEADER}\na.jpg,cat,1,1,9,9")
    with pytest.raises(HogdetError, match=r"train=again\.csv or train=monday\.csv"):
        folder.read(None)


@pytest.mark.parametrize(
    "files",
    [
        {"labels/a.txt": ROW, "runs/detect/exp/labels/a.txt": "0 0.5 0.5 0.1 0.1"},
        {"labels/a.txt": ROW, "images/a.txt": "0 0.5 0.5 0.1 0.1 0.93"},
        {"a.csv": f"{HEADER}\na,cat,10,20,30,40", "yolo_v8.csv": f"{HEADER},score\na,cat,1,1,9,9,0.4"},
        {"a.csv": f"{HEADER},confidence\na,cat,10,20,30,40,\na,cat,1,1,9,9,0.4"},
        {"a.csv": f"{HEADER}\na,cat,10,20,30,40", "test_predictions.csv": f"{HEADER}\na,cat,1,1,9,9"},
    ],
)
def test_predictions_are_not_labels(folder, files):
    folder.images("images/a.jpg")
    for name, content in (files | {"classes.txt": "cat"}).items():
        folder.write(name, content)
    assert folder.boxes(None) == {"a": CAT}


def test_a_few_bad_entries_are_counted_and_most_are_refused(folder):
    folder.images(*(f"{name}.jpg" for name in "abcdef"))
    folder.write("cut.jpg", "")
    rows = ["a,cat,10,20,30,40", "b,,NaN,NaN,NaN,NaN", "c,cat,-1,-1,-1,-1", "d,cat,5,5,5,5", "gone,cat,1,1,9,9"]
    folder.write("a.csv", "\n".join([HEADER, *rows, "e,cat,1,1,9,9", "e,cat,1,?,9,9", "cut,cat,1,1,9,9"]))
    assert folder.boxes(None) == {"a": CAT, "b": [], "c": [], "d": []}
    notes = " ".join(folder.read(None).notes)
    assert all(word in notes for word in ("1 (gone)", "1 (e.jpg)", "a.csv:8", "1 (cut.jpg)", "1 (d.jpg)"))
    table(folder, "a.csv", "a.jpg", "x.jpg", "y.jpg")
    with pytest.raises(HogdetError, match=r"no image 'x\.jpg'.*2 of the 3"):
        folder.read(None)


def test_a_list_counts_what_it_lacks_and_what_it_leaves_out(folder):
    folder.images("a.jpg", "b.jpg", "unlabelled.jpg", "unlisted.jpg")
    for name in ("a", "b", "unlisted"):
        label(folder, "voc", name)
    folder.write("train.txt", "a\nb\nunlabelled\ngone")
    splits = folder.read(None)
    assert len(splits.train) == 2
    assert all(f"1 ({name})" in " ".join(splits.notes) for name in ("unlabelled.jpg", "gone", "unlisted.jpg"))
