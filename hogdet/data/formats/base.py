"""What every annotation format provides."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from pathlib import Path

from hogdet.data.formats.entries import Entry
from hogdet.data.formats.files import IMAGE_FOLDERS, IMAGE_SUFFIXES, OTHER_PICTURE_SUFFIXES, ImageFinder, list_files
from hogdet.data.notes import Notes
from hogdet.data.sample import CategoryIds


class Format(ABC):
    """A dataset on disk. A subclass's keyword-only arguments are the format's options."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.notes = Notes()
        self.images = ImageFinder()
        self.category_ids: CategoryIds = {}

    @abstractmethod
    def splits(self) -> dict[str, Path]:
        """The file or folder of each split that is present, by name."""

    @abstractmethod
    def read(self, split: Path) -> list[Entry]:
        """Parse one split."""

    def by_name(self, files: Iterable[Path]) -> dict[str, Path]:
        """Name annotation files by their path below the root, without the suffix."""
        return {file.relative_to(self.root).with_suffix("").as_posix(): file for file in files}

    def list_images(self, folder: Path, depth: int = 0) -> list[Path]:
        """The images in a folder. Pictures that cannot be read are counted."""
        for file in list_files(folder, OTHER_PICTURE_SUFFIXES, depth):
            self.notes.count("Pictures in a format that cannot be read, left out", file)
        return list_files(folder, IMAGE_SUFFIXES, depth)

    def image_folders(self, file: Path, *split_names: str) -> list[Path]:
        """Where the images of an annotation file may be, in the order to try them."""
        bases = [file.parent, self.root] if file.parent.is_relative_to(self.root) else [self.root, file.parent]
        folders = [base / name for base in bases for name in ("", *IMAGE_FOLDERS)]
        folders += [folder / name for name in (*split_names, file.stem) for folder in folders]
        return [folder for folder in dict.fromkeys(folders) if folder.is_dir()]
