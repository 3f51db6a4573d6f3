import csv
import json
import math
from collections import defaultdict

import pytest

from hogdet.evaluation import score

pytestmark = pytest.mark.filterwarnings("error")

BOX = [0, 0, 10, 10]
FIGURES = ["ap11", "ap_area", "log_average_miss_rate", "best_f1", "f1"]


def metrics(scenes, score_thresh=0.0):
    return json.loads(json.dumps(score(*scenes, score_thresh).metrics(), allow_nan=False))


def test_means_are_over_classes_with_objects(scenes):
    scenes.classes.append("cow")
    truth = [("cat", BOX), ("dog", BOX), ("cow", BOX, "difficult")]
    result = metrics(scenes.add(truth, [("cat", BOX, -1)]).add(found=[("cow", BOX, 1)]))
    cat, dog, cow = result["classes"].values()
    assert [cat[key] for key in FIGURES] == pytest.approx([100, 100, 0, 1, 0], abs=1e-9)
    assert [dog[key] for key in FIGURES] == [0, 0, 1, 0, 0]
    assert [cow[key] for key in FIGURES] == [None] * 5
    assert [result[key] for key in FIGURES] == pytest.approx([50, 50, 0.5, 0.5, 0])
    assert [each["best_f1_thresh"] for each in (cat, dog, cow)] == [-1, None, None]
    assert (result["images"], result["objects"], cow["objects"], cow["detections"]) == (2, 2, 0, 1)
    assert metrics(scenes, -math.inf)["f1"] == 0.5


def test_no_images_or_no_objects_leave_everything_undefined(scenes):
    for result in (metrics(scenes), metrics(scenes.add())):
        assert [result[key] for key in FIGURES] == [None] * 5


@pytest.mark.parametrize("seed", range(5))
def test_the_order_of_images_and_detections_does_not_matter(scenes, seed):
    before = metrics(scenes.add_random(seed))
    scenes.samples.reverse()
    scenes.detections = [{key: rows.flip(0) for key, rows in item.items()} for item in scenes.detections[::-1]]
    assert metrics(scenes) == before


def test_agrees_with_the_reference_voc2007_evaluator(scenes, real_data):
    def rows(file, **options):
        return list(csv.reader((real_data / "voc2007-scoring" / file).read_text().splitlines(), **options))

    def half_open(corners):
        return [float(corner) - shift for corner, shift in zip(corners, (1, 1, 0, 0), strict=True)]

    expected = {name: float(ap) for name, _, ap in rows("reference-ap.csv")[1:]}
    truth, found = defaultdict(list), defaultdict(list)
    for image, name, *corners, difficult in rows("truth.csv")[1:]:
        truth[image].append((name, half_open(corners), *["difficult"] * int(difficult)))
    for name in expected:
        for image, confidence, *corners in rows(f"comp4_det_test_{name}.txt", delimiter=" "):
            found[image].append((name, half_open(corners), float(confidence)))
    scenes.classes = list(expected)
    for image in truth | found:
        scenes.add(truth[image], found[image])

    ours = {name: figures["ap11"] / 100 for name, figures in metrics(scenes)["classes"].items()}
    assert ours == pytest.approx(expected, abs=1e-4)
