"""Recipes and options are checked before any work."""

import pytest
import torch

import hogdet
from hogdet.learning import recipes, training
from hogdet.learning.recipes import (
    L1,
    PLS,
    AddParts,
    AddScreens,
    BoostCascades,
    Calibrate,
    Cascade,
    ChooseC,
    Initialise,
    LearnVotes,
    LearnWords,
    Mine,
    MineAgain,
    Relabel,
    TrainParts,
    Truncate,
    Verify,
)


@pytest.fixture
def stages_of(scenes, monkeypatch):
    """Gives the stages with which `fit` would train."""
    monkeypatch.setattr(training, "train", lambda planned, stages, folder: stages)
    return lambda **arguments: hogdet.fit(scenes.train[:8], device="cpu", **arguments)


@pytest.mark.parametrize(
    ("model", "stages", "message"),
    [
        ("latent_svm", [Mine(), Initialise()], "Mine needs the stage Initialise before it"),
        ("latent_svm", [Initialise(), AddScreens(), Mine(), Cascade()], "Mine or MineAgain must come after Cascade"),
        ("latent_svm", [Initialise(), Cascade(), AddScreens(), Mine()], "Cascade needs the stage AddScreens"),
        ("latent_svm", [Initialise(), TrainParts(), AddParts()], "TrainParts needs the stage AddParts"),
        ("latent_svm", [Initialise(), Calibrate(), PLS()], "Calibrate must come after PLS"),
        ("latent_svm", [Initialise(), Verify(), Calibrate()], "Verify must come after Calibrate"),
        ("hough", [LearnVotes()], "LearnVotes needs the stage LearnWords"),
        ("hough", [LearnWords(), LearnVotes(), LearnWords()], "must come after LearnWords"),
        ("viola_jones", [Calibrate(), BoostCascades()], "Calibrate needs"),
    ],
)
def test_stages_out_of_order_are_refused(stages_of, model, stages, message):
    with pytest.raises(hogdet.HogdetError, match=message):
        stages_of(model=model, stages=stages)


def test_a_spoiled_fact_may_be_given_again_and_parts_and_screens_may_be_left_out(stages_of):
    stages = [Initialise(), Calibrate(), TrainParts(), Cascade(), MineAgain(), Calibrate(), Verify(jitter=0)]
    assert stages_of(stages=stages) == stages


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Relabel("al"), "freedom='al' is not one of none, place, all"),
        (lambda: Mine(0), "images=0 is outside 1..inf"),
        (lambda: Mine(True), "images=True is not int"),
        (lambda: Truncate(1.5), "root_share=1.5 is outside"),
        (lambda: Cascade(float("nan")), "quantile=nan is outside"),
        (lambda: L1("hinge"), "is not one of squared_hinge, logistic"),
        (lambda: ChooseC((1, -4)), "has an item that is outside"),
        (lambda: ChooseC(()), "is not a list of one or more"),
        (lambda: Verify(jitter=-1), "jitter=-1 is outside 0..inf"),
    ],
)
def test_each_option_keeps_to_its_range(make, message):
    with pytest.raises(hogdet.HogdetError, match=message):
        make()


def test_fit_takes_the_names_of_the_config_groups(stages_of):
    expected = recipes.thorough() | {"method": PLS(), "late_method": Truncate(), "verify": Verify()}
    found = stages_of(recipe="thorough", method=["pls", "fwt"], rescore="chi_square")
    assert found == [stage for stage in expected.values() if stage]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"recipe": "quick"}, "unknown recipe 'quick'; choose from default"),
        ({"method": ["pls", "pca"]}, "cannot go together"),
        ({"method": "pls", "stages": [Initialise()]}, "stages= is the whole recipe"),
        ({"model": "hough", "method": "pls"}, "PLS does not apply"),
    ],
)
def test_wrong_names_are_refused(stages_of, arguments, message):
    with pytest.raises(hogdet.HogdetError, match=message):
        stages_of(**arguments)


def test_a_cache_keeps_its_capacity_when_another_root_goes(state_after, scenes):
    state = state_after(scenes.train[:12], [Initialise(100)], classes=["dog"], components=2, cache_size=400)
    del state.caches[state.model.components[1]], state.model.components[1]
    (before,) = state.caches.values()
    state.load_state_dict(state.state_dict())
    (after,) = state.caches.values()
    assert after is not before and after.capacity == before.capacity == 200
    assert torch.equal(after.appearance[after.used()], before.appearance[before.used()])
