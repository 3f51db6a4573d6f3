from dataclasses import replace

import pytest
import torch

import hogdet
from hogdet.data import training_samples
from hogdet.errors import HogdetError
from hogdet.learning import training
from hogdet.learning.engine.augmentation import distorted
from hogdet.learning.engine.checkpoints import fingerprint
from hogdet.learning.engine.run import Run
from hogdet.learning.engine.settings import Settings


@pytest.fixture
def clips(folder):
    """Three clips of three frames with a turned box each, and an image to test on."""
    for number, name in enumerate([*(f"train/{clip}_frame{frame}" for clip in "abc" for frame in range(3)), "test/d"]):
        folder.photo(f"{name}.png", number)
        folder.write(f"{name}.txt", "30 10 70 20 60 60 20 50 cat 0")
    return folder.root


def test_fit_takes_a_folder(clips, monkeypatch):
    monkeypatch.setattr(training, "train", lambda planned, *_, **__: planned)
    planned = hogdet.fit(clips, features="hog", device="cpu")
    assert [sample.path.parent.name for sample in planned.samples] == ["train"] * 9


def test_held_out_solves_keep_clips_together(clips, monkeypatch):
    samples = training_samples(clips)
    monkeypatch.setattr(Run, "with_objects", lambda _: list(range(9)))
    assert Run(None, Settings(), samples, None).folds() == [[0, 1, 2], [3, 4, 5], [6, 7, 8]]


def test_a_distorted_copy_keeps_its_group_and_drops_its_angles(clips):
    sample = training_samples(clips)[0]
    copy = distorted(sample, 0.1, 1.1)
    assert sample.group and sample.angles is not None
    assert (copy.group, copy.angles, copy.sides) == (sample.group, None, None)


def test_groups_and_angles_identify_a_run(clips):
    sample = training_samples(clips)[0]
    versions = sample, replace(sample, group=None), replace(sample, angles=torch.zeros(1))
    assert len({str(fingerprint([version], Settings(), [])) for version in versions}) == 3


def test_a_folder_gives_all_that_is_not_its_own_test_data(folder):
    for number in range(22):
        folder.images(f"day/{number}.jpg")
        folder.voc(f"day/{number}.xml", ("cat", 11, 21, 30, 40))
    assert len(training_samples(folder.root)) == 22
    folder.write("test.txt", "3\n4")
    assert len(training_samples(str(folder.root))) == 20
    with pytest.raises(HogdetError, match="names= has no effect"):
        training_samples(folder.root, ["cat"])
