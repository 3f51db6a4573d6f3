"""The PASCAL layout: one annotation file an image, and lists of names for the splits."""

import re
from abc import abstractmethod
from pathlib import Path

from hogdet.data.entries import Entry
from hogdet.data.files import (
    IMAGE_FOLDERS,
    IMAGE_SUFFIXES,
    descend,
    list_files,
    list_folders,
    stem_key,
    subfolder,
)
from hogdet.data.formats.base import Format
from hogdet.data.text import read_lines
from hogdet.errors import HogdetError

_ANNOTATION_FOLDERS = ("Annotations", "Annotation")


class PerImageFormat(Format):
    suffix: str

    def __init__(self, root: Path) -> None:
        super().__init__(root)
        if not any(subfolder(root, name) for name in ("train", "training")):
            self.root = descend(root, *_ANNOTATION_FOLDERS)

    @abstractmethod
    def parse(self, file: Path, folders: list[Path]) -> Entry:
        """Read one annotation file, whose image is in one of `folders`."""

    def splits(self) -> dict[str, Path]:
        lists = [
            file
            for folder in (self.root / "ImageSets", self.root / "ImageSets" / "Main")
            for file in list_files(folder, {".txt"})
        ]
        splits = {file.stem: file for file in lists}
        if self._annotations(self.root):
            return splits | {"all": self.root}
        return {folder.name: folder for folder in list_folders(self.root) if self._annotations(folder)}

    def read(self, split: Path) -> list[Entry]:
        base = split if split.is_dir() else self.root
        files = self._annotations(base)
        if not files:
            raise HogdetError(f"{base}: no {self.suffix} annotations. Check root.")
        named = [subfolder(base, name) for name in IMAGE_FOLDERS]
        folders = [folder for folder in dict.fromkeys([*named, files[0].parent, base]) if folder]
        if not split.is_dir():
            return [self.parse(file, folders) for file in self._listed(split, files)]
        entries = [self.parse(file, folders) for file in files]
        for image in sorted(set(list_files(folders[0], IMAGE_SUFFIXES)) - {entry.path for entry in entries}):
            self.notes.count("Images without an annotation file, left out", image)
        return entries

    def _annotations(self, base: Path) -> list[Path]:
        return list_files(subfolder(base, *_ANNOTATION_FOLDERS) or base, {self.suffix})

    def _listed(self, split: Path, files: list[Path]) -> list[Path]:
        by_stem = {stem_key(file.stem): file for file in files}
        listed = []
        for where, line in read_lines(split):
            name = line.replace("\\", "/").rpartition("/")[2].removesuffix(self.suffix)
            # A second column says whether one class is present, which the annotation says too.
            file = by_stem.get(stem_key(name)) or by_stem.get(stem_key(re.sub(r"\s+-?[01]$", "", name)))
            if file is None:
                raise HogdetError(
                    f"{where}: no annotation for {name!r} in {files[0].parent}. Add it, or remove the line."
                )
            listed.append(file)
        return list(dict.fromkeys(listed))
