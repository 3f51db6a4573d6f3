import json
import pickle
import random
from pathlib import Path

import pytest
import safetensors.torch
import torch

import hogdet
from hogdet.data import read_dataset
from hogdet.evaluation import score
from hogdet.evaluation.running import detect
from hogdet.models.io.files import PRETRAINED, VERSION, describe


@pytest.fixture
def image(scenes):
    return next(sample.image() for sample in scenes.test if len(sample.boxes) > 1)


def write(path, model, description=None, tensors=None):
    tensors = {name: t.contiguous() for name, t in (tensors or model.tensors()).items()}
    safetensors.torch.save_file(tensors, path, {"hogdet": json.dumps(description or describe(model))})
    return path


def test_a_saved_model_opens_whole(any_model, image, tmp_path):
    trained = any_model
    hogdet.save(trained, tmp_path / "new folder" / "m.safetensors")
    model = hogdet.load(tmp_path / "new folder" / "m.safetensors")
    assert describe(model) == describe(trained)
    torch.testing.assert_close(model.state_dict(), trained.state_dict(), atol=0, rtol=0)
    torch.testing.assert_close(model([image]), trained([image]), atol=0, rtol=0)


def test_half_precision_halves_the_file_and_keeps_the_scores(trained, image, tmp_path):
    hogdet.save(trained, tmp_path / "full")
    hogdet.save(trained, tmp_path / "half", half=True)
    assert (tmp_path / "half").stat().st_size < 0.55 * (tmp_path / "full").stat().st_size
    torch.testing.assert_close(hogdet.load(tmp_path / "half")([image]), trained([image]), atol=0.05, rtol=0)


def test_damaged_and_foreign_files_are_named(trained, tmp_path):
    whole = write(tmp_path / "whole", trained).read_bytes()
    foreign = safetensors.torch.save({"weight": torch.zeros(3)})
    cases = {"a": whole[:-100], "b": b"", "c": pickle.dumps({}), "d": foreign, "e.mat": b"MATLAB" * 50, "f.mat": b""}
    for name, data in cases.items():
        (tmp_path / name).write_bytes(data)
        with pytest.raises(hogdet.HogdetError, match=f"cannot load .*{name}"):
            hogdet.load(tmp_path / name)
    with pytest.raises(hogdet.HogdetError, match="newer hogdet"):
        hogdet.load(write(tmp_path / "new", trained, {**describe(trained), "version": VERSION + 1}))
    with pytest.raises(hogdet.HogdetError, match=r"no model file .*bundled models are person"):
        hogdet.load("persn")


def test_any_altered_file_is_refused_or_works(any_model, image, tmp_path):
    trained, rng, refused = any_model, random.Random(0), 0
    values = [None, -1, 0, 3, 10**9, 1e300, float("nan"), "x", [], {}, [1, 2], True]
    changes = [lambda t: t[..., :1], lambda t: t[None], lambda t: t * 1000, torch.Tensor.long, torch.Tensor.double]
    for trial in range(150):
        description, tensors = json.loads(json.dumps(describe(trained))), trained.tensors()
        if trial % 2:
            name = rng.choice(sorted(tensors))
            tensors[name] = rng.choice(changes[tensors[name].ndim == 0 :])(tensors[name])
        else:
            node, key = description, rng.choice(sorted(description))
            while isinstance(node[key], dict | list) and node[key] and rng.random() < 0.85:
                node = node[key]
                key = rng.choice(sorted(node) if isinstance(node, dict) else range(len(node)))
            node[key] = rng.choice(values)
        try:
            model = hogdet.load(write(tmp_path / "altered", trained, description, tensors))
        except hogdet.HogdetError:
            refused += 1
        else:
            assert model([image[:, :96, :96]])[0]["boxes"].shape[1] == 4
    assert refused > 50


@pytest.fixture(scope="module")
def people(real_data):
    return [sample for sample in read_dataset("inria", real_data / "inria", train=False).test if sample.labels][::12]


def area_ap(model, samples):
    return score(samples, detect(model, samples), model.classes, 0).metrics()["ap_area"]


def test_the_bundled_models_find_people(people):
    assert area_ap(hogdet.load("person"), people) > 95 and area_ap(hogdet.load("person-fast"), people) > 89


def test_the_bundled_models_are_small_and_say_where_they_come_from():
    files = sorted(PRETRAINED.iterdir())
    assert [file.stem for file in files] == ["person-fast", "person", "voc2007"]
    assert sum(file.stat().st_size for file in files) < 15e6
    for file in files:
        model, from_hub = hogdet.load(file.stem), torch.hub.load(Path(__file__).parents[3], file.stem, source="local")
        assert describe(model) == describe(from_hub) and model.info["data"]
        assert model.info["command"].startswith("hogdet-train experiment=")
        assert list(model.info["test_ap11"]) == model.classes


def test_a_file_of_the_first_format_opens_whole(tmp_path):
    """Version 0.1.0 wrote it, and found these boxes."""
    path = Path(__file__).with_name("released") / "format-1.safetensors"
    hogdet.save(hogdet.load(path), tmp_path / "again", half=True)
    torch.testing.assert_close(*map(safetensors.torch.load_file, (path, tmp_path / "again")), atol=0, rtol=0)
    scene = read_dataset("synthetic", num_classes=2, train_images=30, test_images=4).test[3]
    (found,) = hogdet.load(path)([scene.image()])
    boxes = torch.tensor([[186.4, 126.9, 221.8, 189.6], [88.8, 79.8, 158.1, 201.9]])
    torch.testing.assert_close(found["boxes"], boxes, atol=0.5, rtol=0)
    assert found["scores"].tolist() == pytest.approx([0.712, 0.212], abs=0.02) and found["labels"].tolist() == [1, 1]


@pytest.mark.parametrize("kind", ["viola_jones", "hough", "two_stage"])
def test_a_file_of_the_second_format_opens_whole(kind, tmp_path):
    """Version 0.2.0 wrote each, with the boxes that it found. The bundled models have that format too."""
    path = Path(__file__).with_name("released") / f"format-2-{kind}.safetensors"
    hogdet.save(hogdet.load(path), tmp_path / "again")
    torch.testing.assert_close(*map(safetensors.torch.load_file, (path, tmp_path / "again")), atol=0, rtol=0)
    scene = read_dataset("synthetic", num_classes=2, train_images=24, test_images=8).test[3]
    for model in hogdet.load(path), hogdet.load(tmp_path / "again"):
        expected = {name: torch.tensor(values) for name, values in model.info["found"].items()}
        torch.testing.assert_close(model([scene.image()])[0], expected, atol=0.02, rtol=0)


def test_an_imported_model_finds_people_with_and_without_a_cascade(real_data, people):
    model = hogdet.load(real_data / "voc-release5" / "inriaperson_final.mat")
    assert (model.classes, model.max_scale, [c.part_count for c in model.components]) == (["person"], 2, [8, 8])
    model.max_scale = 1
    dense = area_ap(model, people)
    train = [sample for sample in read_dataset("inria", real_data / "inria", test=False).train if sample.labels]
    hogdet.learn_cascade(model, train[::6])
    assert model.components[0].parts.threshold.isfinite()
    assert dense > 94 and area_ap(model, people) > dense - 2


def test_a_grammar_model_is_refused(real_data):
    with pytest.raises(hogdet.HogdetError, match="grammar model"):
        hogdet.load(real_data / "voc-release5" / "person_grammar_final.mat")
