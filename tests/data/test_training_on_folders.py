import pytest

from hogdet.data import training_samples
from hogdet.errors import HogdetError


def test_a_folder_gives_all_that_is_not_its_own_test_data(folder):
    for number in range(22):
        folder.images(f"day/{number}.jpg")
        folder.voc(f"day/{number}.xml", ("cat", 11, 21, 30, 40))
    assert len(training_samples(folder.root)) == 22
    folder.write("test.txt", "3\n4")
    assert len(training_samples(str(folder.root))) == 20
    with pytest.raises(HogdetError, match="names= has no effect"):
        training_samples(folder.root, ["cat"])
