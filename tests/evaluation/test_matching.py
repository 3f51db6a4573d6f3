import math

import pytest
import torch

from hogdet.errors import HogdetError
from hogdet.evaluation import match

BOX = [0, 0, 10, 10]


def hits(scenes, **options):
    return match(*scenes, "cat", **options).hit.tolist()


def test_the_best_score_claims_a_box_even_with_the_worse_overlap(scenes):
    scenes.add().add([("cat", BOX)], [("dog", BOX, 9), ("cat", BOX, -2), ("cat", [0, 0, 10, 7], -1)])
    matches = match(*scenes, "cat")
    assert matches.scores.tolist() == [-1, -2]
    assert matches.hit.tolist() == [True, False]
    assert (matches.image.tolist(), matches.index.tolist()) == ([1, 1], [2, 1])
    assert (matches.objects, matches.images) == (1, 2)


@pytest.mark.parametrize(("height", "iou", "hit"), [(5, 0.5, True), (4.99, 0.5, False), (7, 0.75, False)])
def test_overlap_adds_no_pixel_and_may_equal_the_threshold(scenes, height, iou, hit):
    assert hits(scenes.add([("cat", BOX)], [("cat", [0, 0, 10, height], 1)]), iou=iou) == [hit]


def test_there_is_no_second_choice(scenes):
    scenes.add([("cat", BOX), ("cat", [0, 0, 10, 12])], [("cat", BOX, 2), ("cat", BOX, 1)])
    assert hits(scenes) == [True, False]


def test_a_difficult_box_absorbs_every_detection_closest_to_it(scenes):
    scenes.add([("cat", [0, 0, 10, 12]), ("cat", BOX, "difficult")], [("cat", BOX, 2), ("cat", BOX, 1)])
    assert hits(scenes) == []
    assert match(*scenes, "cat").objects == 1


def test_a_crowd_excuses_what_is_mostly_inside_it_but_keeps_hits(scenes):
    truth = [("cat", [0, 0, 100, 100], "crowd"), ("cat", BOX), ("dog", [0, 0, 500, 500], "crowd")]
    found = [("cat", BOX, 4), ("cat", BOX, 3), ("cat", [94, 0, 104, 10], 2), ("cat", [96, 0, 106, 10], 1)]
    matches = match(*scenes.add(truth, found), "cat")
    assert (matches.scores.tolist(), matches.hit.tolist(), matches.objects) == ([4, 1], [True, False], 1)


def test_other_images_other_classes_and_empty_boxes_never_match(scenes):
    scenes.add([("cat", BOX)], [("cat", [5, 5, 5, 5], 1)]).add([("dog", BOX), ("cow", BOX)], [("cat", BOX, 1)])
    assert hits(scenes) == [False, False]


def one_at_a_time(samples, detections, classes, name):
    """The protocol as a loop: (score, image, index, hit) of each detection that counts."""

    def shared(a, b):
        return math.prod(max(0, min(a[i + 2], b[i + 2]) - max(a[i], b[i])) for i in (0, 1))

    def iou(a, b):
        return shared(a, b) / (shared(a, a) + shared(b, b) - shared(a, b))

    for image, (sample, found) in enumerate(zip(samples, detections, strict=True)):
        truth = {k: sample.boxes[k].tolist() for k, label in enumerate(sample.labels) if label == name}
        free = set(truth)
        for index in found["scores"].argsort(descending=True, stable=True).tolist():
            if classes[found["labels"][index]] != name:
                continue
            box = found["boxes"][index].tolist()
            close = [k for k in truth if iou(box, truth[k]) >= 0.5]
            best = max(close, key=lambda k: iou(box, truth[k]), default=None)
            if close and sample.difficult[best]:
                continue
            crowded = any(sample.crowd[k] and shared(box, truth[k]) > shared(box, box) / 2 for k in truth)
            if best in free or not crowded:
                yield found["scores"][index].item(), image, index, best in free
            free.discard(best)


@pytest.mark.parametrize("seed", range(20))
def test_agrees_with_a_plain_loop(scenes, seed):
    matches = match(*scenes.add_random(seed), "dog")
    expected = sorted(one_at_a_time(*scenes, "dog"), key=lambda row: -row[0])
    assert list(zip(matches.scores, matches.image, matches.index, matches.hit, strict=True)) == expected


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("scores", [math.nan], "not finite"),
        ("boxes", [[0, 0, math.inf, 1]], "not finite"),
        ("labels", [2], "label outside 0..1"),
        ("labels", [-1], "label outside 0..1"),
        ("scores", [1.0, 2.0], "one box and one label"),
    ],
)
def test_bad_detections_are_refused_with_their_image(scenes, key, value, message):
    scenes.add().add(found=[("cat", BOX, 1)])
    scenes.detections[1][key] = torch.tensor(value)
    with pytest.raises(HogdetError, match=f"image1 .*{message}"):
        hits(scenes)


def test_bad_arguments_are_refused(scenes):
    with pytest.raises(HogdetError, match=r"no class 'cow'.*'cat', 'dog'"):
        match(*scenes, "cow")
    with pytest.raises(HogdetError, match="not 50"):
        hits(scenes, iou=50)
    with pytest.raises(HogdetError, match="1 images but detections for 0"):
        match(scenes.add().samples, [], ["cat"], "cat")
