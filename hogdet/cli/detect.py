"""Find objects in images, and print a line of JSON for each image."""

import argparse
import json
import math
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor
from tqdm import tqdm

from hogdet.data.entries import make_sample
from hogdet.data.files import IMAGE_SUFFIXES, list_files
from hogdet.data.images import read_header, read_image
from hogdet.data.loading import Loader
from hogdet.data.sample import Sample
from hogdet.errors import HogdetError
from hogdet.models import Model, load
from hogdet.models.checks import MAX_SCALE, MIN_SCALE
from hogdet.ops.devices import choose_device
from hogdet.ops.workers import ahead

DRAWN = ".boxes"  # in the name of a drawn image, so that it never replaces a photo
DEEPEST = 32  # folders
AT_ONCE = 512  # files that are measured before they are scanned


class Result(NamedTuple):
    path: Path
    size: tuple[int, int]
    found: dict[str, Tensor]


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("hogdet-detect", description=__doc__)
    parser.add_argument("model", help="person, person-fast, voc2007, or a .safetensors, .mat or OpenCV .xml file")
    parser.add_argument("paths", nargs="+", type=Path, metavar="path", help="an image, or a folder at any depth")
    parser.add_argument("--out", type=Path, metavar="FOLDER", help="also draw the boxes on copies of the images")
    parser.add_argument("--coco", type=Path, metavar="FILE", help="also write COCO results")
    parser.add_argument("--threshold", type=float, help="the least score, in place of the model's own")
    parser.add_argument("--max-scale", type=float, help="the largest magnification; raise it for smaller objects")
    parser.add_argument("--device", help="cpu, cuda or cuda:N; CUDA if there is one")
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_intermixed_args(arguments)
    try:
        return _run(options)
    except BrokenPipeError:  # whoever reads the output has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except (HogdetError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2


def _run(options: argparse.Namespace) -> int:
    model, paths = _model(options), _images(options.paths)
    targets = dict(zip(paths, _drawn_names(paths, options.out), strict=True)) if options.out else {}
    if options.coco:
        _check_replaceable(options.coco)
    results, failures = [], []
    with tqdm(total=len(paths), unit="image", leave=False, disable=None) as bar:

        def fail(message: str) -> None:
            failures.append(message)
            bar.write(f"error: {message}", sys.stderr)
            bar.update()

        for result in _detect(model, paths, targets, fail):
            bar.write(_as_json(result, model.classes), sys.stdout)
            sys.stdout.flush()
            results += [result] if options.coco else []
            bar.update()
    if options.coco:
        _write_coco(options.coco, results, model.classes)
    return 1 if failures else 0


def _model(options: argparse.Namespace) -> Model:
    model = load(options.model).to(choose_device(options.device))
    if options.threshold is not None:
        if math.isnan(options.threshold):
            raise HogdetError("--threshold must be a number")
        model.score_thresh = options.threshold
    if options.max_scale is not None:
        if not MIN_SCALE <= options.max_scale <= MAX_SCALE:
            raise HogdetError(f"--max-scale must be from {MIN_SCALE:.3f} to {MAX_SCALE}")
        model.max_scale = options.max_scale
    return model


def _images(paths: list[Path]) -> list[Path]:
    found: dict[str, Path] = {}
    for path in paths:
        if not path.exists():
            raise HogdetError(f"{path}: no such file or folder")
        files = list_files(path, IMAGE_SUFFIXES, DEEPEST) if path.is_dir() else [path]
        for file in (file for file in files if file == path or not file.stem.endswith(DRAWN)):
            found.setdefault(os.path.realpath(file), file)
    if not found:
        raise HogdetError(f"no images in {', '.join(map(str, paths))}")
    return list(found.values())


def _names(paths: Sequence[Path]) -> list[Path]:
    """Each path from the deepest folder that holds them all."""
    whole = [Path(os.path.abspath(path)) for path in paths]
    top = os.path.commonpath([path.parent for path in whole]) if whole else ""
    return [path.relative_to(top) for path in whole]


def _drawn_names(paths: list[Path], out: Path) -> Iterator[Path]:
    for name in _names(paths):
        kept = name.suffix.lower() in (".jpg", ".jpeg", ".png")
        yield out / name.parent / (f"{name.stem}{DRAWN}{name.suffix}" if kept else f"{name.name}{DRAWN}.png")


def _detect(
    model: Model, paths: list[Path], targets: dict[Path, Path], fail: Callable[[str], None]
) -> Iterator[Result]:
    """Results in order, for the images that can be read. Decoding and drawing go on beside the scan."""

    def measure(path: Path) -> list[Sample]:
        try:
            model.check_size(size := read_header(path).size)
        except HogdetError as error:
            fail(f"{path}: {str(error).removeprefix(f'{path}: ')}")
            return []
        return [make_sample(str(path), partial(decode, path), size, [], path=path)]

    def decode(path: Path) -> Tensor:
        try:
            return read_image(path)
        except HogdetError as error:  # it is damaged beyond its header
            fail(str(error))
            damaged.add(path)
            return torch.zeros(3, 1, 1, dtype=torch.uint8)

    def detect(samples: list[Sample], places: list[int], images: list[Tensor]) -> list[Result]:
        results = []
        for place, image, found in zip(places, images, model(images), strict=True):
            if (path := Path(samples[place].name)) not in damaged:
                results.append(Result(path, samples[place].size, {name: t.cpu() for name, t in found.items()}))
                if targets:
                    _draw(image, results[-1], model.classes, targets[path])
        return results

    damaged: set[Path] = set()
    for start in range(0, len(paths), AT_ONCE):
        samples = [sample for one in ahead(measure, paths[start : start + AT_ONCE]) for sample in one]
        for _, results in Loader(model.device).map(partial(detect, samples), samples, model.max_scale):
            yield from results


def _as_json(result: Result, classes: list[str]) -> str:
    rows = zip(*(result.found[name].tolist() for name in ("labels", "scores", "boxes")), strict=True)
    found = [
        {"label": classes[label], "score": round(score, 3), "box": [round(side, 1) for side in box]}
        for label, score, box in rows
    ]
    return json.dumps(
        {"image": str(result.path), "width": result.size[1], "height": result.size[0], "detections": found}
    )


def _draw(image: Tensor, result: Result, classes: list[str], target: Path) -> None:
    from hogdet.plotting.drawing import draw_detections  # matplotlib is slow to import

    target.parent.mkdir(parents=True, exist_ok=True)
    draw_detections(image, result.found, classes).save(target, quality=90, compress_level=1)


def _check_replaceable(path: Path) -> None:
    """Results are a JSON list. Anything else there, such as the annotations, was named by mistake."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab+") as file:
        file.seek(0)
        if file.read(1) not in (b"", b"["):
            raise HogdetError(f"{path} holds something other than COCO results; choose another name")


def _write_coco(path: Path, results: list[Result], classes: list[str]) -> None:
    """If all images are named by numbers, as COCO's are, those are their ids. Otherwise their paths are."""
    from hogdet.evaluation import write_coco

    names = _names([result.path for result in results])
    numbers = [int(name.stem) for name in names if name.stem.isdecimal()]
    ids: Sequence[int | str] = numbers if len(set(numbers)) == len(names) else [name.as_posix() for name in names]
    samples = [make_sample(str(id), torch.Tensor, result.size, [], id) for id, result in zip(ids, results, strict=True)]
    write_coco(path, samples, [result.found for result in results], classes)


if __name__ == "__main__":
    sys.exit(main())
