import copy
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import hogdet
from hogdet import evaluation, plotting
from hogdet.data import read_dataset
from hogdet.evaluation.running import detect
from hogdet.features import named
from hogdet.learning.recipes import Calibrate, Initialise, Mine
from hogdet.runtime import ranks
from hogdet.runtime.devices import host_by_default

IMPORT_ALL = """
import importlib, pkgutil, sys, torch
torch.set_default_device("cuda:99")
import hogdet
for module in pkgutil.walk_packages(hogdet.__path__, "hogdet."):
    if ".cuda" not in module.name:
        importlib.import_module(module.name)
"""


def missing_gpu():
    """As a default device, it raises at the first tensor that is made there."""
    return torch.device("cuda:99")


def same(ours, theirs):
    return all(torch.equal(a[key].cpu(), b[key]) for a, b in zip(ours, theirs, strict=True) for key in b)


@pytest.mark.slow
def test_the_package_imports_under_a_default_device():
    root = Path(hogdet.__file__).parents[1]
    process = subprocess.run([sys.executable, "-c", IMPORT_ALL], cwd=root, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr


def test_the_default_device_comes_back_after_an_error():
    with torch.device("meta"):
        assert host_by_default(torch.zeros)(1).is_cpu
        with pytest.raises(RuntimeError):
            host_by_default(torch.zeros)(-1)
        assert torch.zeros(1).is_meta
    assert torch.zeros(1).is_cpu


def test_a_model_on_the_host_ignores_the_default_device(any_model, scenes, tmp_path):
    images = [sample.image() for sample in scenes.test[:2]]
    expected = any_model(images)
    with missing_gpu():
        hogdet.save(any_model, tmp_path / "model.safetensors")
        model = hogdet.load(tmp_path / "model.safetensors")
        assert same(model(images), expected)
        assert len(model.detect_all(images)) == 2
        assert plotting.plot_model(model).axes


@pytest.mark.slow
def test_reading_training_and_evaluation_ignore_the_default_device():
    def work():
        data = read_dataset("synthetic", train_images=12, test_images=3)
        pairs = [(sample.image(), {"boxes": sample.boxes, "labels": list(sample.labels)}) for sample in data.train]
        model = hogdet.fit(pairs, stages=[Initialise(200), Mine(), Calibrate()], features="hog", device="cpu")
        found, image = detect(model, data.test), data.test[0].image()
        assert plotting.plot_detections(data.test, found, model.classes).axes
        assert plotting.plot_score_map(model, image).axes
        assert plotting.plot_features(model.features, image).axes
        assert evaluation.score(data.test, found, model.classes, 0).matches
        return found, evaluation.coco_metrics(data.test, found, model.classes)

    expected, metrics = work()
    with missing_gpu():
        found, again = work()
    assert same(found, expected)
    assert again == metrics


def test_a_model_on_a_gpu_works_under_a_default_device(standin, trained, scenes):
    images = [scenes.test[0].image()]
    with standin():
        model = copy.deepcopy(trained).to("cuda")
        expected = [{key: value.cpu() for key, value in model(images)[0].items()}]
        with torch.device("cuda"):
            assert same(model(images), expected)


def test_features_are_built_on_the_default_device_as_other_modules_are(standin, scenes):
    batch = scenes.test[0].image()[None]
    expected = named("lbp_ltp_hog")(batch)
    with standin(), torch.device("cuda"):
        features = named("lbp_ltp_hog")
        assert all(buffer.is_cuda for buffer in features.buffers())
        assert torch.equal(features(batch.cuda()).cpu(), expected)


@pytest.mark.parametrize(("rank", "processes"), [(2, None), (0, 3)])
def test_more_processes_than_gpus_are_refused(monkeypatch, rank, processes):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setenv("WORLD_SIZE", "3")
    monkeypatch.setenv("LOCAL_RANK", str(rank))
    if processes:
        monkeypatch.setenv("LOCAL_WORLD_SIZE", str(processes))
    with pytest.raises(hogdet.HogdetError, match=r"3 processes.*finds 2"), ranks.joined(torch.device("cuda")):
        pass
