"""Identical images, copies and frames never end up on both sides of a split."""

import shutil

import pytest
from PIL import Image

ROW = "0 0.2 0.375 0.2 0.25"


def labelled(folder, name, seed, shift=0):
    folder.photo(f"{name}.png", seed, shift)
    folder.write(f"{name}.txt", ROW)


@pytest.mark.parametrize(
    ("pattern", "alike"),
    [
        ("photo{photo}_jpg.rf.{copy}a0b", False),
        ("photo{photo}_aug{copy}", False),
        ("aug_{copy}_photo{photo}", False),
        ("video{photo}_frame{copy}", False),
        ("clip{photo}/{copy:04}", False),
        ("street{photo}_{copy:04}", True),
        ("street{photo}/{copy}", True),
        ("{photo}{copy}", True),
    ],
)
def test_groups_are_held_out_whole(folder, pattern, alike):
    owners = {}
    for photo in range(1, 7):
        for copy in range(4):
            name = pattern.format(photo=photo, copy=copy)
            labelled(folder, name, photo if alike else 10 * photo + copy, copy)
            owners[f"{name}.png"] = photo
    for seed in range(3):
        sides = [[owners[name] for name in names] for names in folder.paths(val=0.2, seed=seed)]
        assert all(sides) and sum(map(len, sides)) == 24 and sum(len(set(side)) for side in sides) == 6
    assert len({sample.group for sample in folder.read(None, test=0).train}) == 6


def test_numbered_photos_are_not_a_clip(folder):
    for number in range(24):
        labelled(folder, f"IMG_{number:04}", number)
    assert {sample.group for sample in folder.read(None).train} == {None}


def test_a_lone_clip_is_tested_on_its_end(folder):
    for number in range(25):
        labelled(folder, f"{number}", 0, number)
    train, _, test = ({int(name[:-4]) for name in names} for names in folder.paths())
    assert (train, test) == (set(range(19)), set(range(20, 25)))


@pytest.mark.parametrize("saved_again", [False, True])
def test_a_copy_of_a_test_image_does_not_train(folder, saved_again):
    for seed, name in enumerate(["train/a", "train/b", "test/c"]):
        labelled(folder, name, seed)
    shutil.copy(folder.root / "test/c.png", folder.root / "train/b.png")
    if saved_again:
        Image.open(folder.root / "test/c.png").save(folder.root / "train/b.png", compress_level=0)
    assert folder.paths() == [["train/a.png"], [], ["test/c.png"]]
    assert "Images in both train and test, left out of train: 1 (b.png)" in folder.read(None).notes


def test_validating_on_the_training_folder_gets_a_real_test_split(folder):
    for number in range(20):
        labelled(folder, f"images/{number}", number)
    folder.write("data.yaml", "train: images\nval: images")
    train, val, test = folder.paths()
    assert (len(train), val, len(test)) == (16, [], 4) and not set(train) & set(test)
