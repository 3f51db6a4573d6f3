"""Telling a dataset's format from its files, where that is plain."""

from collections.abc import Iterable
from pathlib import Path

from hogdet.data.formats import FORMATS
from hogdet.data.formats.files import list_files, list_folders, subfolder
from hogdet.errors import HogdetError

_SNIFFED_FILES, _SNIFFED_BYTES = 3, 4096
_BY_SUFFIX = {".csv": "csv", ".tsv": "csv", ".json": "coco", ".idl": "idl"}


def recognise(root: Path, named: Iterable[str] = ()) -> str:
    """The format of the dataset in `root`, of which the user has `named` some splits or annotation files."""
    named_formats = {_BY_SUFFIX.get(Path(name).suffix.lower()) for name in named}
    found = _formats_in(root)
    if "crops" not in found:  # their scenes are in a CSV file
        found = [name for name in FORMATS if name in named_formats] or found
    if len(found) == 1:
        return found[0]
    problem = f"could hold {' or '.join(found)} annotations" if found else "holds no annotations that are recognised"
    choices = ", ".join(f"dataset={name}" for name in found or FORMATS)
    raise HogdetError(f"{root} {problem}. Name the format with one of {choices}.")


def _formats_in(root: Path) -> list[str]:
    near = [root, *list_folders(root)]
    below = [child for folder in near[1:] for child in list_folders(folder)]
    annotated = [child for folder in near + below if (child := subfolder(folder, "Annotations", "Annotation"))]
    if any(folder.parent.name.lower() in ("train", "test") and subfolder(folder.parent, "pos") for folder in annotated):
        return ["inria"]
    folders = near + annotated
    xml, text = _beginnings(folders, ".xml"), _beginnings(folders, ".txt")
    evidence = {
        "voc": any(b"<annotation" in data and b"<annotations" not in data for data in xml),
        "coco": any(map(_is_coco, list_files(root, {".json"}, depth=1))),
        "yolo": _is_yolo(root, near),
        "imglab": any(b"<dataset" in data for data in xml),
        "pascal_txt": any(b"PASCAL Annotation" in data for data in text),
        "idl": list_files(root, {".idl"}, depth=1),
        "crops": _is_crops(near),
    }
    found = [name for name, present in evidence.items() if present]
    # A table beside annotations of another format is usually made from them.
    return found or (["csv"] if list_files(root, {".csv", ".tsv"}, depth=1) else [])


def _beginnings(folders: list[Path], suffix: str) -> list[bytes]:
    """How the first few files with this suffix in each folder begin."""
    beginnings = []
    for folder in folders:
        for path in list_files(folder, {suffix})[:_SNIFFED_FILES]:
            with path.open("rb") as file:
                beginnings.append(file.read(_SNIFFED_BYTES))
    return beginnings


def _is_coco(path: Path) -> bool:
    data = path.read_bytes()
    return all(key in data for key in (b'"images"', b'"annotations"', b'"categories"'))


def _is_crops(near: list[Path]) -> bool:
    """With a list beside it, as for OpenCV's trainer, `pos` may hold whole scenes."""
    positives = [found for folder in near if (found := subfolder(folder, "pos", "positive", "positives"))]
    places = [place for folder in positives for place in (folder, folder.parent)]
    lists = [file for place in places for file in list_files(place, {".dat", ".info", ".lst", ".txt"})]
    return bool(positives) and all(file.stem.lower().startswith(("readme", "licen")) for file in lists)


def _is_yolo(root: Path, near: list[Path]) -> bool:
    names = {path.name for path in list_files(root, {".yaml", ".yml"})}
    if names & {"data.yaml", "data.yml", "dataset.yaml", "dataset.yml"}:
        return True
    labels = [folder for place in near if (folder := subfolder(place, "labels"))]
    rows = _beginnings([*near, *labels, *(child for folder in labels for child in list_folders(folder))], ".txt")
    return any(_is_yolo_row(data.partition(b"\n")[0].split()) for data in rows)


def _is_yolo_row(cells: list[bytes]) -> bool:
    return len(cells) >= 5 and cells[0].isdigit() and all(cell.startswith((b"0.", b"1.")) for cell in cells[1:5])
