"""YOLO: a text file of normalised boxes for each image, in the Ultralytics or the Darknet layout."""

import os
from pathlib import Path
from typing import Any

import yaml

from hogdet.data.formats.base import Format
from hogdet.data.formats.entries import Box, Entry
from hogdet.data.formats.files import list_files, list_folders, stem_key
from hogdet.data.formats.text import number, read_lines
from hogdet.data.notes import some
from hogdet.errors import HogdetError
from hogdet.storage import read_text

_LARGEST_FRACTION = 1.5  # boxes overhang a little; anything larger is in pixels
_SPLIT_LISTS = ("train", "val", "valid", "test")


class Yolo(Format):
    """With `missing_is_empty`, an image without a label file is background instead of being left out."""

    def __init__(self, root: Path, *, missing_is_empty: bool = False) -> None:
        super().__init__(root)
        self.missing_is_empty = missing_is_empty
        self.config_file, self.config = _read_config(root)
        self.names = self._class_names()
        self._label_files: dict[Path, dict[str, Path]] = {}
        # A split of data.yaml may span several folders, so it goes by a path like `data.yaml/train`.
        self._configured = {self.config_file / split: parts for split in _SPLIT_LISTS if (parts := self._parts(split))}

    def splits(self) -> dict[str, Path]:
        if self._configured:
            return {split.name: split for split in self._configured}
        lists = {file.stem: file for file in list_files(self.root, {".txt"}) if file.stem in _SPLIT_LISTS}
        images = self.root / "images"
        folders = {folder.name: folder / "images" for folder in list_folders(self.root)}
        folders |= {folder.name: folder for folder in list_folders(self.root) if folder.name in _SPLIT_LISTS}
        folders |= {folder.name: folder for folder in list_folders(images) if folder.name in _SPLIT_LISTS}
        present = {name: folder for name, folder in folders.items() if folder.is_dir()}
        return present | lists or {"all": images if images.is_dir() else self.root}

    def read(self, split: Path) -> list[Entry]:
        images = [image for part in self._configured.get(split, [split]) for image in self._images(part)]
        label_files = {image: self._label_file(image) for image in images}
        if images and not any(label_files.values()):
            raise HogdetError(
                f"{images[0].parent}: no image has a label file. Put {images[0].stem}.txt and the like "
                "beside the images, or in a 'labels' folder next to 'images'."
            )
        entries = []
        for image, file in label_files.items():
            if file is None:
                outcome = "taken as background" if self.missing_is_empty else "left out (see missing_is_empty)"
                self.notes.count(f"Images without a label file, {outcome}", image)
                entries += [Entry(image)] * self.missing_is_empty
                continue
            boxes = [self._box(line, where) for where, line in read_lines(file) if not line.startswith("#")]
            if not boxes:
                self.notes.count("Empty label files, taken as background", file)
            if file.parent == image.parent:
                self.notes.count("Label files beside their image", file)
            entries.append(Entry(image, boxes, relative=True))
        return entries

    def _class_names(self) -> dict[str, str]:
        names = self.config.get("names")
        if names is None:
            files = list_files(self.root, {".names", ".txt"}, depth=2)
            file = next((file for file in files if file.suffix == ".names" or file.stem == "classes"), None)
            names = [line for _, line in read_lines(file)] if file else []
        if not isinstance(names, list | dict):
            raise HogdetError(f"{self.config_file}: 'names' must be a list, or map indices to names.")
        pairs = names.items() if isinstance(names, dict) else enumerate(names)
        return {str(index): str(name) for index, name in pairs}

    def _parts(self, split: str) -> list[Path]:
        """The folders and lists of a split in data.yaml, whose paths may come from another machine."""
        value = self.config.get(split) or []
        bases = [self.root / str(self.config.get("path", "")), self.root]
        parts = []
        for name in value if isinstance(value, list) else [value]:
            steps = str(name).replace("\\", "/").split("/")
            tails = ["/".join(steps[start:]) for start in range(len(steps))]
            places = [Path(os.path.normpath(base / tail)) for tail in tails for base in bases]
            places.sort(key=lambda place: not place.is_relative_to(self.root))
            # The bare last step would turn a missing `test/images` into all of `images`.
            places = [place for place in places if len(steps) == 1 or place != self.root / "images"]
            if found := next(filter(os.path.exists, places), None):
                parts.append(found)
            elif split == "train" or parts:
                raise HogdetError(f"{self.config_file}: {split} names {name!r}, which is not in {self.root}.")
        return parts

    def _images(self, part: Path) -> list[Path]:
        if part.is_dir():
            return self.list_images(part, depth=3)
        return [self.images.find([line], [part.parent, self.root], where) for where, line in read_lines(part)]

    def _label_file(self, image: Path) -> Path | None:
        folder = image.parent
        if folder not in self._label_files:
            twins = [
                parent.with_name("labels") / folder.relative_to(parent)
                for parent in (folder, *folder.parents)
                if parent.name.lower() in ("images", "jpegimages")
            ]
            files = [file for place in (folder, *twins[:1]) for file in list_files(place, {".txt"})]
            self._label_files[folder] = {stem_key(file.stem): file for file in files}
        return self._label_files[folder].get(stem_key(image.name))

    def _box(self, line: str, where: str) -> Box:
        cells = [cell.strip(",").replace(",", ".") for cell in line.split()]
        if len(cells) < 5:  # the commas separate the values, and are not decimal
            cells = line.replace(",", " ").split()
        if len(cells) == 6 or "kpt_shape" in self.config:  # a confidence or keypoints follow the box
            cells = cells[:5]
        if len(cells) < 5 or len(cells) % 2 == 0:
            raise HogdetError(f"{where}: expected 'class x y width height', or a class and a polygon.")
        index, *values = (number(cell, where) for cell in cells)
        if max(map(abs, values)) > _LARGEST_FRACTION:
            raise HogdetError(f"{where}: these values look like pixels. Divide them by the image's size.")
        key = f"{index:g}"
        if not key.isdigit() or (self.names and key not in self.names):
            raise HogdetError(f"{where}: class {key} is not an index into the {len(self.names)} class names.")
        label = self.names.get(key, key)
        if len(values) > 4:
            xs, ys = values[::2], values[1::2]
            return Box(label, min(xs), min(ys), max(xs), max(ys))
        x, y, width, height = values
        return Box(label, x - width / 2, y - height / 2, x + width / 2, y + height / 2)


def _read_config(root: Path) -> tuple[Path, dict[str, Any]]:
    files = list_files(root, {".yaml", ".yml"})
    files = [file for file in files if file.stem in ("data", "dataset")] or files
    if not files:
        return root / "data.yaml", {}
    if len(files) > 1:
        raise HogdetError(f"{root} holds {some([file.name for file in files])}. Name one of them data.yaml.")
    try:
        # BaseLoader leaves every value as text, so a class called `no` or `007` keeps its name.
        config = yaml.load(read_text(files[0]), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        raise HogdetError(f"{files[0]}: not valid YAML. {' '.join(str(error).split())}") from None
    if not isinstance(config, dict):
        raise HogdetError(f"{files[0]}: expected the keys 'train' and 'names'.")
    return files[0], config
