import pytest
import torch
from PIL import Image
from torch.utils.data import Subset
from torchvision import datasets, tv_tensors
from torchvision.transforms import v2

from hogdet.data import from_torch, torch_datasets
from hogdet.errors import HogdetError

BOX = [[10.0, 20, 30, 40]]
IMAGE = torch.full((3, 80, 100), 51, dtype=torch.uint8)


class Wandering(torch.utils.data.Dataset):
    """A white square, somewhere else at each read if `random`."""

    def __init__(self, random):
        self.random = random
        self.generator = torch.Generator().manual_seed(0)

    def __len__(self):
        return 5

    def __getitem__(self, index):
        x = int(torch.randint(70, (), generator=self.generator)) if self.random else index
        image = torch.zeros(1, 80, 100)
        image[:, 20:40, x : x + 20] = 1
        return image, {"boxes": [[x, 20, x + 20, 40]]}


@pytest.mark.parametrize("image", [IMAGE, IMAGE[:1], IMAGE / 255, Image.new("L", (100, 80), 51)])
def test_kinds_of_image(image):
    (sample,) = from_torch([(image, {"boxes": BOX})])
    assert torch.equal(sample.image(), IMAGE)
    assert (sample.size, sample.boxes.tolist(), sample.labels) == ((80, 100), BOX, ("object",))


@pytest.mark.parametrize(
    ("format", "values"),
    [
        ("XYXY", BOX),
        ("XYWH", [10, 20, 20, 20]),
        ("CXCYWH", [20, 30, 20, 20]),
        ("CXCYWHR", [20.0, 30, 20, 20, 90]),
    ],
)
def test_tv_tensors(format, values):
    boxes = tv_tensors.BoundingBoxes(values, format=format, canvas_size=(80, 100))
    (sample,) = from_torch([(tv_tensors.Image(IMAGE), {"boxes": boxes})])
    torch.testing.assert_close(sample.boxes, torch.tensor(BOX))


@pytest.mark.parametrize(
    ("labels", "classes", "name"),
    [
        (torch.tensor([1]), None, "1"),
        (torch.tensor([1]), ["dog", "cat"], "cat"),
        (["cat"], None, "cat"),
        (None, ["cat"], "cat"),
    ],
)
def test_labels(labels, classes, name):
    assert from_torch([(IMAGE, {"boxes": BOX, "labels": labels})], classes)[0].labels == (name,)


def test_flags_and_empty_targets():
    target = {
        "boxes": [[1, 1, 5, 5], [2, 2, 6, 6], [3, 3, 7, 7]],
        "iscrowd": [1, 0, 0],
        "difficult": [0, 1, 0],
    }
    flagged, *empty = from_torch((IMAGE, target) for target in (target, {"boxes": []}, []))
    assert (flagged.crowd.tolist(), flagged.difficult.tolist()) == ([True, False, False], [True, True, False])
    assert [sample.boxes.shape for sample in empty] == [(0, 4)] * 2
    assert from_torch([flagged]) == [flagged]


@pytest.mark.parametrize("kind", ["voc", "coco"])
def test_torchvision_datasets(folder, kind):
    base = "VOCdevkit/VOC2012"
    folder.images(f"{base}/JPEGImages/a.jpg")
    size = "<size><width>100</width><height>80</height></size>"
    folder.voc(f"{base}/Annotations/a.xml", ("cat", 11, 21, 30, 40), extra=size)
    folder.write(f"{base}/ImageSets/Main/train.txt", "a")
    coco = {
        "images": [{"id": 1, "file_name": "a.jpg", "width": 100, "height": 80}],
        "categories": [{"id": 17, "name": "cat"}],
        "annotations": [{"id": 1, "image_id": 1, "category_id": 17, "bbox": [10, 20, 20, 20]}],
    }
    folder.write("a.json", coco)

    def dataset(**options):
        if kind == "voc":
            return datasets.VOCDetection(folder.root, **options)
        return datasets.CocoDetection(folder.root / base / "JPEGImages", folder.root / "a.json", **options)

    wrapped = [datasets.wrap_dataset_for_transforms_v2(dataset())] if kind == "coco" else []
    for source in (Subset(dataset(), [0]), dataset(transform=v2.ToImage()), *wrapped):
        (sample,) = from_torch(source)
        assert (sample.boxes.tolist(), sample.labels) == (BOX, ("cat",))
    with pytest.raises(HogdetError, match="Remove the transform"):
        from_torch(dataset(transform=v2.Resize(40)))


@pytest.mark.parametrize(("random", "kept_bytes"), [(True, 2**30), (False, 0)])
def test_images_stay_in_step_with_their_boxes(monkeypatch, random, kept_bytes):
    monkeypatch.setattr(torch_datasets, "_KEPT_BYTES", kept_bytes)
    for sample in from_torch(Wandering(random)):
        assert Image.fromarray(sample.image()[0].numpy()).getbbox() == tuple(sample.boxes[0].tolist())


def test_random_images_too_many_to_keep_are_refused_at_once(monkeypatch):
    monkeypatch.setattr(torch_datasets, "_KEPT_BYTES", 0)
    with pytest.raises(HogdetError, match="Remove random transforms"):
        from_torch(Wandering(random=True))


@pytest.mark.parametrize(
    ("item", "message"),
    [
        (IMAGE, r"expected \(image, target\)"),
        ((IMAGE, 3), "the target must be"),
        ((IMAGE.float(), {"boxes": BOX}), r"0\.\.1"),
        ((IMAGE, {"boxes": [[1, 2, 3]]}), r"\[N, 4\]"),
        ((IMAGE, {"boxes": [[1, 2, 3, float("nan")]]}), "finite"),
        ((IMAGE, {"boxes": BOX, "labels": [0, 0]}), "1 boxes but 2"),
        ((IMAGE, {"boxes": BOX, "labels": [1]}), "label 1 is not among"),
    ],
)
def test_refusals(item, message):
    with pytest.raises(HogdetError, match=f"item 0: .*{message}"):
        from_torch([item], ["cat"])
