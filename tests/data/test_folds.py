import random
from dataclasses import replace

import pytest

from hogdet.data.folds import group_folds, held_out
from hogdet.data.formats.entries import make_sample
from hogdet.data.names import original_name, role_of


def samples(groups):
    return [replace(make_sample(f"frame{n}", None, (8, 8), []), group=group) for n, group in enumerate(groups)]


@pytest.mark.parametrize("seed", range(20))
def test_without_groups_images_are_dealt_in_turn(seed):
    rng = random.Random(seed)
    used = sorted(rng.sample(range(23), rng.randrange(12)))
    order, count = used + sorted(set(range(23)) - set(used)), min(5, len(used))
    dealt = [sorted(order[fold::count]) for fold in range(count if count > 1 else 0)]
    assert group_folds(samples([None] * 23), used, 5) == dealt


def test_a_group_stays_in_one_fold():
    folds = group_folds(samples([*"abcabcaa", None, None]), range(9), 3)
    assert folds == [[0, 3, 6, 7], [1, 4, 8], [2, 5, 9]]


def test_a_lone_clip_is_cut_into_stretches():
    assert group_folds(samples("a" * 12), range(12), 3) == [[0, 1, 2, 3], [4, 5, 6, 7], [8, 9, 10, 11]]
    assert held_out([f"frame{n}" for n in range(50)], "a" * 50, 0.2, 0) == (list(range(40, 50)), [38, 39])


@pytest.mark.parametrize(
    ("name", "original"),
    [
        ("cat7_jpg.rf.0a1b", "cat7"),
        ("cat7_aug_2", "cat7"),
        ("cat_aug2", "cat"),
        ("aug_3_cat7", "cat7"),
        ("flipped_007", "007"),
        ("cat7_rot90_flip", "cat7"),
        ("cat7 - Copy (2)", "cat7"),
        ("room_dark_7", "room_dark_7"),
        ("BloodImage_00007", "bloodimage_00007"),
    ],
)
def test_names_of_copies(name, original):
    assert original_name(name) == original


def test_names_of_splits():
    paths = "TestImages", "instances_val2017", "training_data/valid", "trainset", "train_test_split", "contest"
    assert [role_of(path) for path in paths] == ["test", "val", "val", "train", "", ""]
