"""Small datasets modelled on public bug reports, each with its right reading, if they lie beside the real data."""

import json
import os
from pathlib import Path

import pytest

from hogdet.data import read_dataset
from hogdet.errors import HogdetError

CASES = sorted(Path(os.environ.get("HOGDET_DATA", "/nowhere/data")).parent.glob("cases/*/expected.json"))


def boxes_by_image(samples, root):
    return {
        sample.path.relative_to(root).as_posix(): [
            [label, *box, *["ignore"] * hard]
            for label, box, hard in zip(sample.labels, sample.boxes.tolist(), sample.difficult.tolist(), strict=True)
        ]
        for sample in samples
    }


def assert_same(found, expected, tolerance):
    assert found.keys() == expected.keys()
    for name, boxes in expected.items():
        assert sorted(found[name]) == [pytest.approx(box, abs=tolerance) for box in sorted(boxes)]


@pytest.mark.parametrize("named", [True, False])
@pytest.mark.parametrize("file", CASES, ids=lambda file: file.parent.name)
def test_case(file, named):
    case, root = json.loads(file.read_bytes()), (file.parent / "data").resolve()
    tolerance = case.get("tolerance", 0.5)
    for seed in range(5 if "apart" in case else 1):
        try:
            splits = read_dataset(case["format"] if named else None, root, seed=seed)
        except HogdetError as error:
            assert all(word.lower() in str(error).lower() for word in case["refused"])
            return
        assert splits.format == case["format"]
        assert all(word.lower() in " ".join(splits.notes).lower() for word in case.get("noted", []))
        found = {role: boxes_by_image(getattr(splits, role), root) for role in ("train", "val", "test")}
        if "apart" not in case:
            for role, images in found.items():
                assert_same(images, case["splits"].get(role, {}), tolerance)
            continue
        assert found["train"] and found["test"]
        assert all(
            sum(not images.keys().isdisjoint(group) for images in found.values()) == 1 for group in case["apart"]
        )
        kept = found["train"] | found["val"] | found["test"]
        copies = {name for group in case["apart"] for name in group}
        assert_same(kept, {k: v for k, v in case["images"].items() if k in kept or k not in copies}, tolerance)
