"""Formats in which one file describes many images."""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property, partial
from pathlib import Path

from hogdet.data.formats.base import Format, Split
from hogdet.data.formats.entries import Entry
from hogdet.data.formats.files import stem_key
from hogdet.data.formats.meanings import settle_fractions
from hogdet.data.layout.lists import image_lists, listed
from hogdet.data.layout.pairing import locate
from hogdet.data.names import SPLIT_WORDS, role_of
from hogdet.data.notes import some
from hogdet.errors import HogdetError


class DocumentFormat(Format):
    holds_subsets = True

    @abstractmethod
    def parse(self, file: Path) -> list[Entry]:
        """Read one annotation file. Entries name their images as it does."""

    def settle(self, entries: list[Entry], file: Path) -> None:
        """Decide what a file's numbers mean, in place, now that its images have been found."""
        settle_fractions(entries, file.name, self.notes)

    @cached_property
    def files(self) -> list[Path]:
        """If no file looks right, those that could be are tried, so that the error says what is wrong."""
        return self.found_in(self.tree) or self.tree.files(self.suffixes)

    def find_splits(self) -> dict[str, Split]:
        """Each file by its name, the files of one role by that role, and those of none as `all`."""
        splits, by_role = {}, defaultdict(list)
        for file in self.files:
            if stem_key(file.stem) not in self.tree.pictures or len(self.files) == 1:
                splits[self.tree.name_of(file)] = self.at(file)
            by_role[self._role(file)].append(file)
        for role, files in by_role.items():
            named = [
                file.parent for file in files if role_of(file.stem) and stem_key(file.stem) not in self.tree.pictures
            ]
            if role and (len(set(named)) < len(named) or (len(files) == 1 and self.tree.name_of(files[0]) in splits)):
                continue  # a lone file goes by its own name, and several in one folder are versions to choose from
            joined = self.at(files[0]) if len(files) == 1 else self.split(role, partial(self._read_all, files))
            if role:
                splits = {name: split for name, split in splits.items() if name != role} | {role: joined}
            elif len(self.files) > 1 or not splits.keys() & {"all"}:
                splits["all"] = joined
        return splits

    def read(self, path: Path) -> list[Entry]:
        if path.is_dir():
            return self._read_all([file for file in self.files if file.is_relative_to(path)])
        if path.suffix.lower() in (".txt", ".lst") and path.suffix.lower() not in self.suffixes:
            images = {self.tree.path(picture) for _, _, picture in listed(path, self.finder) if picture}
            return [entry for entry in self._read_all(self.files) if entry.path in images]
        entries = self.parse(path)
        locate(entries, path, self.finder)
        self.settle(entries, path)
        by_folder = not self._role(path)
        for entry in entries:
            if not entry.subset and self._listed:
                entry.subset = self._listed.get(entry.path, "unlisted" if "train" in self._listed_roles else "")
            if not entry.subset and by_folder and not entry.fault:
                entry.subset = self.tree.place(self.tree.folder_of(entry.path)).role
        return entries

    def _role(self, file: Path) -> str:
        own = stem_key(file.stem) not in self.tree.pictures
        return role_of(self.tree.name_of(file) if own else self.tree.folder_of(file))

    @cached_property
    def _listed(self) -> dict[Path, str]:
        """The role of each image that a list names. Testing comes before training."""
        lists = image_lists(self.tree, image_sets=False)
        roles: dict[Path, str] = {}
        for role in SPLIT_WORDS:
            files = [file for name in lists if role_of(name) == role for file in lists[name] if file not in self.files]
            for file in [file for file in files if file.stem.lower() in SPLIT_WORDS[role]] or files:
                roles |= {self.tree.path(picture): role for _, _, picture in listed(file, self.finder) if picture}
        return roles

    @cached_property
    def _listed_roles(self) -> set[str]:
        return set(self._listed.values())

    def _read_all(self, files: Sequence[Path]) -> list[Entry]:
        """Files may share out the images or the classes, but may not disagree about a class in an image."""
        entries: list[Entry] = []
        first: dict[tuple[Path, str], tuple[Path, set[tuple[float, float, float, float]]]] = {}
        for file in files:
            found, boxes = self.read(file), defaultdict(set)
            for entry in found:
                for box in entry.boxes:
                    if not box.predicted and not entry.fault:
                        boxes[entry.path, box.label].add(box[1:5])
            for key, corners in boxes.items():
                other, theirs = first.setdefault(key, (file, corners))
                if theirs != corners:
                    names = " or ".join(f"train={one.relative_to(self.root).as_posix()}" for one in (other, file))
                    raise HogdetError(f"{other} and {file} label {key[0].name} differently. Choose with {names}.")
            entries += found
        if len(files) > 1:
            self.notes.say(f"Joined {len(files)} annotation files: {some([file.name for file in files])}.")
        return entries
