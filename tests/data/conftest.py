import json

import numpy as np
import pytest
from PIL import Image

from hogdet.data import read_dataset


class Folder:
    """Builds a dataset on disk. Images are 100 wide and 80 high unless told otherwise."""

    def __init__(self, root):
        self.root = root

    def _path(self, name):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        return self.root / name

    def images(self, *names, size=(100, 80), **options):
        for name in names:
            Image.new("RGB", size, "teal").save(self._path(name), **options)

    def photo(self, name, seed, shift=0):
        """Blotches that are particular to the seed, as a camera that has moved by `shift` pixels sees them."""
        blotches = Image.fromarray(np.random.default_rng(seed).integers(0, 256, (8, 20, 3), dtype=np.uint8))
        blotches.resize((200, 80), Image.Resampling.BICUBIC).crop((shift, 0, shift + 100, 80)).save(self._path(name))

    def write(self, name, content, encoding="utf-8"):
        text = content if isinstance(content, str) else json.dumps(content)
        self._path(name).write_bytes(text.encode(encoding))

    def voc(self, name, *boxes, extra=""):
        objects = "".join(
            f"<object><name>{label}</name><bndbox><xmin>{x0}</xmin><ymin>{y0}</ymin>"
            f"<xmax>{x1}</xmax><ymax>{y1}</ymax></bndbox></object>"
            for label, x0, y0, x1, y1 in boxes
        )
        self.write(name, f"<annotation>{extra}{objects}</annotation>")

    def read(self, format, **options):
        return read_dataset(format, self.root, **options)

    def paths(self, format=None, **options):
        """The images of each split, from the root."""
        splits = self.read(format, **options)
        roles = splits.train, splits.val, splits.test
        return [sorted(sample.path.relative_to(self.root).as_posix() for sample in role) for role in roles]

    def boxes(self, format, split="train", **options):
        """`{name: [(label, x0, y0, x1, y1)]}`"""
        return {
            sample.name: [(label, *box) for label, box in zip(sample.labels, sample.boxes.tolist(), strict=True)]
            for sample in getattr(self.read(format, **options), split)
        }


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path.resolve())
