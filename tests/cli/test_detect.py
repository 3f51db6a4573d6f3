import json
import shutil
import subprocess
import sys

import pytest
import torch
from PIL import Image

import hogdet
from hogdet.cli.detect import main


@pytest.fixture
def photos(tmp_path, monkeypatch, trained, scenes):
    """A working directory with a model and a folder of images, which are returned by path."""
    monkeypatch.chdir(tmp_path)
    hogdet.save(trained, "model.safetensors")
    names = ["photos/7.png", "photos/8.BMP", "photos/caf\xe9 1/7.png"]
    images = dict(zip(names, (sample.image() for sample in scenes.test if len(sample.boxes) > 1), strict=False))
    for name, image in images.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.fromarray(image.permute(1, 2, 0).numpy()).save(name)
    (tmp_path / "photos" / "notes.txt").write_text("not an image")
    return images


def lines(capsys):
    output = capsys.readouterr()
    return [json.loads(line) for line in output.out.splitlines()], output.err


def test_each_image_gets_a_line_with_the_model_s_boxes(photos, trained, capsys):
    assert main(["model.safetensors", "photos", "photos/7.png"]) == 0
    found, _ = lines(capsys)
    assert [line["image"] for line in found] == list(photos) and (found[0]["width"], found[0]["height"]) == (320, 256)
    for line, expected in zip(found, trained(list(photos.values())), strict=True):
        assert [one["label"] for one in line["detections"]] == [trained.classes[k] for k in expected["labels"]]
        torch.testing.assert_close(
            torch.tensor([d["box"] for d in line["detections"]]), expected["boxes"], atol=0.06, rtol=0
        )
    main(["model.safetensors", "--threshold", "99", "photos"])
    assert not any(line["detections"] for line in lines(capsys)[0])


def test_drawing_beside_the_photos_replaces_none_and_is_not_scanned_again(photos, tmp_path, capsys):
    before = {name: (tmp_path / name).read_bytes() for name in photos}
    for _ in range(2):
        assert main(["model.safetensors", "photos", "--out", "photos"]) == 0 and len(lines(capsys)[0]) == 3
    assert before == {name: (tmp_path / name).read_bytes() for name in photos}
    drawn = sorted(path.relative_to(tmp_path / "photos").as_posix() for path in tmp_path.rglob("*.boxes.*"))
    assert drawn == ["7.boxes.png", "8.BMP.boxes.png", "caf\xe9 1/7.boxes.png"]
    assert 0 < (hogdet.read_image("photos/7.boxes.png") != photos["photos/7.png"]).float().mean() < 0.2


def test_coco_results_have_numbers_for_ids_where_they_can(photos, tmp_path):
    for paths, ids in ((["photos/7.png", "photos/8.BMP"], {7, 8}), (["photos"], {"7.png", "8.BMP", "caf\xe9 1/7.png"})):
        main(["model.safetensors", *paths, "--coco", "out/results.json"])
        assert {row["image_id"] for row in json.loads((tmp_path / "out/results.json").read_text())} == ids
    (tmp_path / "truth.json").write_text('{"images": []}')
    assert main(["model.safetensors", "photos", "--coco", "truth.json"]) == 2
    assert (tmp_path / "truth.json").read_text() == '{"images": []}'


def test_bad_images_are_named_and_the_rest_go_on(photos, tmp_path, capsys):
    data = (tmp_path / "photos/7.png").read_bytes()
    (tmp_path / "photos/0.jpg").write_bytes(b"")
    (tmp_path / "photos/1.png").write_bytes(data[:2000] + data[-2000:])
    assert main(["model.safetensors", "photos"]) == 1
    found, errors = lines(capsys)
    assert len(found) == 3 and [line.split(":")[1] for line in sorted(errors.splitlines())] == [
        " photos/0.jpg",
        " photos/1.png",
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["persn", "photos"], "bundled models are"),
        (["person", "nowhere"], "nowhere: no such file"),
        (["person", "empty"], "no images in empty"),
        (["person", "photos", "--max-scale", "0"], "--max-scale must be"),
        (["person", "photos", "--device", "cuda:99"], "torch finds"),
        (["person", "photos", "--out", "model.safetensors"], "model.safetensors"),
    ],
)
def test_mistakes_get_one_line(photos, tmp_path, capsys, arguments, message):
    (tmp_path / "empty").mkdir()
    assert main(arguments) == 2
    (error,) = lines(capsys)[1].splitlines()
    assert message in error


def test_it_starts_without_slow_imports_and_stops_quietly_for_a_closed_pipe(photos, tmp_path):
    for n in range(20):
        shutil.copy("photos/7.png", f"photos/copy {n}.png")
    command = [sys.executable, "-X", "importtime", "-m", "hogdet.cli.detect", "model.safetensors", "photos"]
    with (
        (tmp_path / "errors").open("w") as errors,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors) as process,
    ):
        assert json.loads(process.stdout.readline())["detections"]
        process.stdout.close()
    imported = (tmp_path / "errors").read_text()
    assert process.returncode == 0 and not any(name in imported for name in ("matplotlib", "hydra", "Traceback"))
