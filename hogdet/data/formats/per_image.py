"""The PASCAL layout: one annotation file an image, and lists of names for the splits."""

import re
from abc import abstractmethod
from pathlib import Path

from hogdet.data.formats.base import Format
from hogdet.data.formats.entries import Entry
from hogdet.data.formats.files import (
    IMAGE_FOLDERS,
    descend,
    list_files,
    list_folders,
    stem_key,
    subfolder,
)
from hogdet.data.formats.text import read_lines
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
        if files := self._annotations(self.root):
            # VOC2008 and later list their test images but withhold the annotations.
            if "test" in splits and not any(file for _, _, file in self._listed(splits["test"], files)):
                del splits["test"]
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
            listed = self._listed(split, files)
            for where, name, file in listed:
                if file is None:
                    raise HogdetError(
                        f"{where}: no {name}{self.suffix} in {files[0].parent}. Add it, or remove the line."
                    )
            return [self.parse(file, folders) for file in dict.fromkeys(file for _, _, file in listed if file)]
        entries = [self.parse(file, folders) for file in files]
        for image in sorted(set(self.list_images(folders[0])) - {entry.path for entry in entries}):
            self.notes.count("Images without an annotation file, left out", image)
        return entries

    def _annotations(self, base: Path) -> list[Path]:
        return list_files(subfolder(base, *_ANNOTATION_FOLDERS) or base, {self.suffix})

    def _listed(self, split: Path, files: list[Path]) -> list[tuple[str, str, Path | None]]:
        """The place, the name and the annotation file of each line."""
        by_stem = {stem_key(file.stem): file for file in files}
        listed = []
        for where, line in read_lines(split):
            name = line.replace("\\", "/").rpartition("/")[2].removesuffix(self.suffix)
            if stem_key(name) not in by_stem:  # a second column only says whether one class is present
                name = re.sub(r"\s+-?[01]$", "", name)
            listed.append((where, name, by_stem.get(stem_key(name))))
        return listed
