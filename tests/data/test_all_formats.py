"""The same boxes written in each format, intact and then mutated at random."""

import contextlib
import os
import random
import re

import pytest
import torch

from hogdet.data import read_dataset
from hogdet.errors import HogdetError

MUTATIONS = int(os.environ.get("HOGDET_MUTATIONS", 200))
FORMATS = ["voc", "coco", "yolo", "csv", "imglab", "pascal_txt", "idl"]
BOXES = {"a": [("cat", 10, 20, 30, 40), ("dog", 0, 0, 100, 80)], "b": [("dog", 33, 7, 58, 61)], "c": []}
SPLICES = [
    *(bytes([byte]) for byte in b"\0\n\r\t \"'<>&,;:.-/\\()[]{}#*!\xff"),
    *b"nan inf 1e999 -1 0 1e-320 null true [] {} .. \xef\xbb\xbf \xff\xfe \\u0000 \\ud800 &#0;".split(),
    b"9" * 5000,
    b"[" * 3000,
    b"",
]


def write(folder, format, boxes, size):
    """Annotations for `images/<name>.jpg`."""
    width, height = size
    classes = sorted({box[0] for image in boxes.values() for box in image})
    rows = [(name, *box) for name, image in boxes.items() for box in image]
    if format == "coco":
        images = [{"id": name, "file_name": f"{name}.jpg", "width": width, "height": height} for name in boxes]
        annotations = [
            {"image_id": name, "category_id": classes.index(c), "bbox": [x, y, r - x, b - y], "iscrowd": 0}
            for name, c, x, y, r, b in rows
        ]
        categories = [{"id": index, "name": name} for index, name in enumerate(classes)]
        folder.write("train.json", {"images": images, "annotations": annotations, "categories": categories})
    elif format == "csv":
        lines = ["file,class,xmin,ymin,xmax,ymax", *boxes, *(",".join(map(str, row)) for row in rows)]
        folder.write("train.csv", "\n".join(lines))
    elif format == "idl":
        lines = [f'"{name}.jpg": {", ".join(str(box[1:]) for box in image)};' for name, image in boxes.items()]
        folder.write("train.idl", "\n".join(lines))
    elif format == "imglab":
        tag = "<box left='{}' top='{}' width='{}' height='{}'><label>{}</label></box>".format
        images = [
            f"<image file='{name}'>{''.join(tag(x, y, r - x, b - y, c) for c, x, y, r, b in image)}</image>"
            for name, image in boxes.items()
        ]
        folder.write("train.xml", f"<dataset><images>{''.join(images)}</images></dataset>")
    elif format == "yolo":
        folder.write("data.yaml", f"path: .\ntrain: images\nnames: {classes}")
        for name, image in boxes.items():
            lines = [
                f"{classes.index(c)} {(x + r) / 2 / width:.6f} {(y + b) / 2 / height:.6f} "
                f"{(r - x) / width:.6f} {(b - y) / height:.6f}"
                for c, x, y, r, b in image
            ]
            folder.write(f"labels/{name}.txt", "\n".join(lines))
    else:
        folder.write("ImageSets/Main/train.txt", "\n".join(boxes))
        for name, image in boxes.items():
            if format == "voc":
                folder.voc(f"Annotations/{name}.xml", *((c, x + 1, y + 1, r, b) for c, x, y, r, b in image))
                continue
            lines = [f'Bounding box for object 1 "{c}" : {x + 1, y + 1} - {r, b}' for c, x, y, r, b in image]
            header = [f'Image filename : "{name}.jpg"', f"Image size (X x Y x C) : {width} x {height} x 3"]
            folder.write(f"Annotations/{name}.txt", "\n".join(header + lines))


def assert_round_trip(folder, format, boxes, size):
    write(folder, format, boxes, size)
    if format == "idl":
        boxes = {name: [("object", *box[1:]) for box in image] for name, image in boxes.items()}
    assert folder.boxes(format, test=0) == boxes


@pytest.mark.parametrize("format", FORMATS)
def test_each_format_gives_the_same_samples(folder, format):
    folder.images(*(f"images/{name}.jpg" for name in BOXES))
    assert_round_trip(folder, format, BOXES, (100, 80))


@pytest.mark.parametrize("format", FORMATS)
def test_bccd_in_each_format(folder, format, real_data):
    samples = read_dataset("voc", real_data / "bccd", train="all", test=0).train
    boxes = {s.name: [(c, *box) for c, box in zip(s.labels, s.boxes.tolist(), strict=True)] for s in samples}
    (folder.root / "images").symlink_to(real_data / "bccd" / "JPEGImages")
    assert_round_trip(folder, format, boxes, (640, 480))


def mutated(data, rng):
    for _ in range(rng.randint(1, 3)):
        tokens = re.findall(rb'"[^"]*"|[\w.]+|.', data, re.DOTALL) or [b""]
        start = rng.randrange(len(tokens))
        splice = rng.choice([rng.choice(SPLICES), rng.choice(SPLICES), rng.choice(tokens), rng.randbytes(2)])
        tokens[start : start + rng.choice([0, 1, 1, 1, 4, 1000])] = [splice]
        data = b"".join(tokens)
    return data


@pytest.mark.parametrize("format", FORMATS)
def test_any_annotation_gives_samples_or_our_error(folder, format):
    folder.images(*(f"images/{name}.jpg" for name in BOXES))
    write(folder, format, BOXES, (100, 80))
    files = sorted(path for path in folder.root.rglob("*.*") if path.suffix != ".jpg")
    rng = random.Random(0)
    for _ in range(MUTATIONS):
        file = rng.choice(files)
        original = file.read_bytes()
        file.write_bytes(mutated(original, rng))
        with contextlib.suppress(HogdetError):
            for sample in folder.read(format).train:
                assert sample.boxes.isfinite().all() and (sample.boxes[:, 2:] > sample.boxes[:, :2]).all()
                assert len(sample.boxes) == len(sample.labels) == len(sample.difficult) and all(sample.labels)
        file.write_bytes(original)


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "pgm", "bmp"])
@pytest.mark.filterwarnings("ignore")
def test_any_image_gives_its_declared_size_or_our_error(folder, suffix):
    folder.images(f"a.{suffix}", size=(12, 8))
    folder.voc("a.xml")
    file, rng = folder.root / f"a.{suffix}", random.Random(0)
    original = file.read_bytes()
    for _ in range(MUTATIONS // 2):
        position = rng.randrange(min(len(original), 200))
        file.write_bytes(original[:position] + rng.randbytes(1) + original[position + 1 :])
        with contextlib.suppress(HogdetError):
            (sample,) = folder.read("voc").train
            assert sample.image().shape == torch.Size([3, *sample.size])
