import pytest

from hogdet.data import select_classes
from hogdet.errors import HogdetError


def document(image_id=7, category_id=1, annotations=({},)):
    box = {"image_id": image_id, "category_id": category_id, "bbox": [10, 20, 20, 20]}
    return {
        "images": [{"id": image_id, "file_name": "a.jpg"}],
        "categories": [{"id": 99, "name": "animals"}, {"id": category_id, "name": "cat"}],
        "annotations": [box | changes for changes in annotations],
    }


@pytest.mark.parametrize("image_id", [0, 7, "frame-7"])
def test_sparse_records_and_odd_ids(folder, image_id):
    folder.images("a.jpg")
    crowd = {"id": 0, "bbox": [0, 0, 50, 50], "iscrowd": 1, "category_id": "0"}
    folder.write("labels.json", document(image_id, 0, [{"id": 0}, crowd]))
    splits = folder.read("coco")
    (sample,) = splits.train
    assert sample.boxes.tolist() == [[10, 20, 30, 40], [0, 0, 50, 50]]
    assert sample.crowd.tolist() == sample.difficult.tolist() == [False, True]
    assert (sample.id, splits.category_ids) == (image_id, {"animals": 99, "cat": 0})


def test_roboflow_layout_with_ids_that_differ_between_splits(folder):
    for category_id, split in enumerate(["train", "valid", "test"]):
        folder.images(f"{split}/a.jpg")
        folder.write(f"{split}/_annotations.coco.json", document(category_id=category_id))
    splits = folder.read("coco")
    assert [sample.labels for sample in splits.train + splits.val + splits.test] == [("cat",)] * 3
    assert select_classes(splits.train) == ["cat"]
    assert splits.category_ids["cat"] == 2
    assert folder.read("coco", test="valid").category_ids["cat"] == 1


def test_official_layout_tests_on_val(folder):
    for split, size in (("train2017", (100, 80)), ("val2017", (60, 50))):
        folder.images(f"{split}/a.jpg", size=size)
        folder.write(f"annotations/instances_{split}.json", document())
        folder.write(f"annotations/captions_{split}.json", {})
    splits = folder.read("coco")
    assert (splits.train[0].size, splits.val, splits.test[0].size) == ((80, 100), [], (50, 60))
    assert folder.read("coco", train="val2017").train[0].size == (50, 60)
    folder.write("annotations/instances_train2014.json", document())
    with pytest.raises(HogdetError, match="Several splits could be train"):
        folder.read("coco")


@pytest.mark.parametrize("count", [0, 150])
def test_any_number_of_objects(folder, count):
    folder.images("a.jpg")
    folder.write("a.json", document(annotations=[{"bbox": [i / 2, 0, 5, 5]} for i in range(count)]))
    assert folder.read("coco").train[0].boxes.shape == (count, 4)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{\n"images": [', r"a\.json:2: not valid JSON"),
        pytest.param("[" * 100_000, "not usable JSON", id="deep"),
        ([{"image_id": 1, "score": 0.5}], "COCO instances file"),
        (document(annotations=[{"image_id": 8}]), r"annotations\[0\]: image_id 8"),
        (document(annotations=[{"category_id": 8}]), r"annotations\[0\]: category_id 8"),
        (document(annotations=[{}, {"bbox": [1, 2]}]), r"annotations\[1\]: expected 'bbox'"),
        (document() | {"images": document()["images"] * 2}, "used twice"),
    ],
)
def test_refusals(folder, content, message):
    folder.images("a.jpg")
    folder.write("a.json", content)
    with pytest.raises(HogdetError, match=message):
        folder.read("coco")
