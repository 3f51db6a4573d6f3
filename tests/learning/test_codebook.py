from dataclasses import replace

import pytest
import torch

from hogdet.data import Sample
from hogdet.errors import HogdetError
from hogdet.features import LQP, named
from hogdet.learning import codebook
from hogdet.learning.codebook import learn_codebooks, learn_words

CPU = torch.device("cpu")


@pytest.fixture(autouse=True)
def few_pixels(monkeypatch):
    monkeypatch.setattr(codebook, "PIXELS", 2000)
    monkeypatch.setattr(codebook, "RESTARTS", 3)


@pytest.fixture
def sample():
    """An object with upright stripes, well inside its box, on a flat background."""
    image = torch.full((3, 120, 160), 100, dtype=torch.uint8)
    image[:, 30:80, 60:110:2] = 200
    no = torch.tensor([False])
    return Sample("a", lambda: image, (120, 160), torch.tensor([[50.0, 20, 120, 90]]), ("cat",), no, no)


def learn(sample, name="lqp", seed=0, **options):
    return learn_codebooks(named(name, **{"layout": "hv3", "words": 7} | options), [sample], ["cat"], seed, CPU)


def test_features_that_need_no_codebook_come_back_untouched(sample):
    for features in named("lbp_hog"), learn(sample):
        assert learn_codebooks(features, [], ["cat"], 0, CPU) is features


@pytest.mark.parametrize("options", [{}, {"colour": "rgb_concat"}, {"coding": "split"}, {"layout": "d5"}], ids=str)
def test_learned_features_keep_their_shape_and_mirror_exactly(sample, options):
    images = torch.rand(1, 3, 40, 48, generator=torch.Generator().manual_seed(0))
    features = learn(
        replace(sample, image=lambda: (images[0] * 20).byte().repeat(1, 3, 4)[..., :160]), "lqp_hog", **options
    )
    found = features(images)
    assert found.shape[1] == named("lqp_hog", words=7, **{"layout": "hv3"} | options).dim
    if features.can_mirror:
        torch.testing.assert_close(features(images.flip(3)), found.flip(3)[:, features.mirror])


def test_the_seed_fixes_the_words():
    space = LQP(layout="hv5").space
    codes = torch.randint(3**8, (3000,), generator=torch.Generator().manual_seed(0))
    first, again, other = (learn_words(codes, space, 9, torch.Generator().manual_seed(seed)) for seed in (0, 0, 1))
    assert torch.equal(first, again)
    assert not torch.equal(first, other)


def test_learning_ignores_the_global_seed(sample):
    assert learn(sample, learn_on="both").identity == learn(sample, learn_on="both").identity


@pytest.mark.parametrize(("learn_on", "striped"), [("positives", True), ("negatives", False), ("both", True)])
def test_words_come_from_the_chosen_pixels(sample, learn_on, striped):
    assert torch.tensor(learn(sample, learn_on=learn_on).options["codebook"]).any() == striped


def test_words_are_means_weighted_by_count():
    space = LQP(layout="v5", coding="binary").space
    codes = torch.tensor([0b0000] * 400 + [0b1111] * 300 + [0b1110] * 100)
    assert learn_words(codes, space, 2, torch.Generator().manual_seed(0)).tolist() == [[0, 0, 0, 0], [1, 1, 1, 0.75]]


def test_a_code_brings_its_mirror_image():
    space = LQP(layout="h5", coding="binary").space
    words = learn_words(torch.tensor([0b0000, 0b1100]).repeat_interleave(80), space, 3, torch.Generator())
    assert sorted(words.tolist()) == [[0, 0, 0, 0], [0, 0, 1, 1], [1, 1, 0, 0]]


def test_an_empty_source_is_named(sample):
    with pytest.raises(HogdetError, match="no positives"):
        learn(replace(sample, difficult=torch.tensor([True])))
    with pytest.raises(HogdetError, match="no negatives"):
        learn(replace(sample, boxes=torch.tensor([[0.0, 0, 160, 120]])), learn_on="negatives")
