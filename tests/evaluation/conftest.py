import numpy as np
import pytest
import torch

from hogdet.data.sample import Sample


class Scenes:
    """Builds parallel lists of samples and detections."""

    def __init__(self):
        self.classes = ["cat", "dog"]
        self.samples, self.detections = [], []

    def __iter__(self):
        """Unpacks to the three arguments that every scoring function starts with."""
        return iter((self.samples, self.detections, self.classes))

    def add(self, truth=(), found=(), name=None, **fields):
        """Add an image. `truth` holds (class, box, *flags) and `found` holds (class, box, score)."""
        flags = [set(row[2:]) for row in truth]
        self.samples.append(
            Sample(
                name=name or f"image{len(self.samples)}",
                image=lambda: pytest.fail("scoring must not decode images"),
                size=(500, 500),
                boxes=torch.tensor([row[1] for row in truth], dtype=torch.float32).reshape(-1, 4),
                labels=tuple(row[0] for row in truth),
                difficult=torch.tensor([bool(flag) for flag in flags], dtype=torch.bool),
                crowd=torch.tensor(["crowd" in flag for flag in flags], dtype=torch.bool),
                **fields,
            )
        )
        self.detections.append(
            {
                "labels": torch.tensor([self.classes.index(row[0]) for row in found], dtype=torch.int64),
                "boxes": torch.tensor([row[1] for row in found], dtype=torch.float32).reshape(-1, 4),
                "scores": torch.tensor([row[2] for row in found], dtype=torch.float32),
            }
        )
        return self

    def add_random(self, seed, images=12):
        """Add cluttered images on a coarse grid, so that scores and overlaps often tie."""
        rng = np.random.default_rng(seed)

        def labelled_box():
            corner = 10 * rng.integers(0, 3, 2)
            return str(rng.choice(self.classes)), [*corner, *(corner + 10 * rng.integers(2, 6, 2))]

        flags = [(), (), (), (), ("difficult",), ("crowd",)]
        for _ in range(images):
            truth = [labelled_box() + flags[rng.integers(len(flags))] for _ in range(rng.integers(7))]
            self.add(truth, [(*labelled_box(), rng.integers(-8, 8) / 4) for _ in range(rng.integers(10))])
        return self


@pytest.fixture
def scenes():
    return Scenes()
