"""INRIA Person: `Train` and `Test`, each with `annotations`, `pos` and `neg`."""

from pathlib import Path

from hogdet.data.formats.base import Format
from hogdet.data.formats.entries import Entry
from hogdet.data.formats.files import descend, list_files, list_folders
from hogdet.data.formats.pascal_txt import parse_pascal_text
from hogdet.data.formats.text import read_lines


class Inria(Format):
    def __init__(self, root: Path) -> None:
        super().__init__(descend(root, "Train", "Test"))

    def splits(self) -> dict[str, Path]:
        folders = list_folders(self.root)
        return {folder.name.lower(): folder for folder in folders if (folder / "annotations").is_dir()}

    def read(self, split: Path) -> list[Entry]:
        if not split.is_dir():
            return [self._listed(line, where) for where, line in read_lines(split)]
        positives = [self._positive(file) for file in list_files(split / "annotations", {".txt"})]
        return positives + [Entry(image) for image in self.list_images(split / "neg")]

    def _positive(self, annotation: Path) -> Entry:
        return parse_pascal_text(annotation, [annotation.parent.parent / "pos"], self.images)

    def _listed(self, line: str, where: str) -> Entry:
        """A line of a `.lst` file names an annotation, a positive image or a negative one."""
        if line.endswith(".txt"):
            return self._positive(self.root / line)
        image = self.images.find([line], [self.root], where)
        if image.parent.name == "pos":
            return self._positive(image.parent.parent / "annotations" / f"{image.stem}.txt")
        return Entry(image)
