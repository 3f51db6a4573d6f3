import pytest
import torch

from hogdet.data import read_dataset, select_classes
from hogdet.errors import HogdetError


def few(**options):
    return read_dataset("synthetic", train_images=4, test_images=2, **options)


def test_default_scenes():
    splits = read_dataset("synthetic")
    assert (splits.name, len(splits.train), len(splits.val), len(splits.test)) == ("synthetic", 120, 0, 60)
    assert select_classes(splits.train) == ["robot"]
    assert 10 < sum(not sample.labels for sample in splits.train) < 50
    boxes = torch.cat([sample.boxes for sample in splits.train])
    sides = (boxes[:, 2:] - boxes[:, :2]).amax(1)
    assert 55 <= sides.min() < 60 and 140 < sides.max() <= 151
    assert boxes.min() >= 0 and (boxes[:, 2:] <= torch.tensor([320, 256])).all()
    image = splits.train[0].image()
    assert (image.shape, image.dtype) == ((3, 256, 320), torch.uint8)


def test_classes_differ_in_shape():
    samples = read_dataset("synthetic", num_classes=3, train_images=30, test=False).train
    limits = {"robot": (0.35, 0.8), "flower": (0.7, 1.3), "dog": (1.1, 2)}
    assert select_classes(samples) == sorted(limits)
    for sample in samples:
        for label, (x0, y0, x1, y1) in zip(sample.labels, sample.boxes.tolist(), strict=True):
            assert limits[label][0] < (x1 - x0) / (y1 - y0) < limits[label][1]


def test_the_seed_alone_decides_a_scene():
    first = few().test[0].image()
    assert torch.equal(first, few(train=False).test[0].image())
    assert not torch.equal(first, few(seed=1).test[0].image())
    assert not torch.equal(first, few().train[0].image())


def test_callers_cannot_spoil_a_scene():
    sample = few().train[0]
    sample.image().zero_()
    assert sample.image().any()


def test_validation_fraction():
    splits = few(val=0.25)
    assert (len(splits.train), len(splits.val)) == (3, 1)


@pytest.mark.parametrize("options", [{"num_classes": 4}, {"train": "trainval"}, {"val": "val"}, {"size": 9}])
def test_wrong_settings(options):
    with pytest.raises(HogdetError):
        few(**options)
