"""Giving each image its one set of labels."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from hogdet.data.formats.entries import Entry, Fault
from hogdet.data.formats.files import stem_key
from hogdet.data.layout.finder import ImageFinder, Match, affinity
from hogdet.data.layout.tree import Picture
from hogdet.errors import HogdetError

NO_IMAGE = "Labels whose image is missing or in doubt, left out"


class Name(NamedTuple):
    """What a file calls an image, and the split that it puts it in: each split may have its own `1.jpg`."""

    written: str
    subset: str


def locate(entries: Sequence[Entry], file: Path, finder: ImageFinder) -> None:
    """Set the `path`, or else the `fault`, of the entries of a file that names its images."""
    folder = finder.tree.folder_of(file)
    matches: dict[Name, Match] = {}
    problems: dict[Name, str] = {}
    for name in dict.fromkeys(Name(entry.written, entry.subset) for entry in entries):
        try:
            matches[name] = finder.find(name.written, folder, f"{file.stem}/{name.subset}")
        except HogdetError as error:
            problems[name] = str(error)
    for name in _strays(matches):
        problems[name] = f"no image {name.written!r} where the others are. Add it, or remove the entry."

    claims = defaultdict(list)
    for name in (name for name in matches if name not in problems):
        claims[matches[name].picture].append(name)
    for picture, names in claims.items():
        for name in _losers(names, matches):
            both = " and ".join(repr(one.written) for one in names[:2])
            problems[name] = f"{both} could both be {picture.name}. Restore their folders."
    for entry in entries:
        if (name := Name(entry.written, entry.subset)) in problems:
            entry.path = Path(entry.written.replace("\\", "/"))
            entry.fault = Fault(NO_IMAGE, f"{entry.where}: {problems[name]}")
        else:
            entry.path = finder.tree.path(matches[name].picture)


def _strays(matches: dict[Name, Match]) -> list[Name]:
    """The few names that lead only to another split's image or to a mask, where most lead to their own."""
    foreign = [name for name, match in matches.items() if match.foreign]
    homes = {match.picture.folder for match in matches.values() if not match.foreign}
    strays = [name for name in foreign if matches[name].picture.folder not in homes]
    return strays if 2 * len(strays) < len(matches) else []


def _losers(names: list[Name], matches: dict[Name, Match]) -> list[Name]:
    """Of several names that lead to one image, those that may mean another."""
    if len(names) == 1:
        return []
    best = max((matches[name].fits, matches[name].exact) for name in names)
    winners = [name for name in names if (matches[name].fits, matches[name].exact) == best]
    spellings = {name.written.replace("\\", "/").casefold() for name in winners}
    if not best[0] and len(spellings) > 1:
        return names
    return [name for name in names if name not in winners]


class Pairs:
    """The image of each label file, by the file's own name or else by the name written in it.

    Attributes:
        images: The image of each file that has one.
        labels: The file of each image that has one.
        faults: Why a file has no image.
        seconds: Files for an image that has a better one.
    """

    def __init__(self, files: Sequence[Path], finder: ImageFinder, parse: Callable[[Path], Entry]) -> None:
        self._finder, self._parse = finder, parse
        self.faults: dict[Path, Fault] = {}
        self.seconds: set[Path] = set()
        self._matches = {file: match for file in files if (match := self._match(file))}
        self._drop_strays()
        claims = defaultdict(list)
        for file, match in self._matches.items():
            claims[match.picture].append(file)
        self.labels: dict[Picture, Path] = {picture: self._best(picture, some) for picture, some in claims.items()}
        self.images = {file: picture for picture, file in self.labels.items()}

    def _match(self, file: Path) -> Match | None:
        folder = self._finder.tree.folder_of(file)
        try:
            return self._finder.find(file.stem, folder)
        except HogdetError as error:
            problem = error
        try:
            return self._finder.find(self._parse(file).written or file.stem, folder)
        except HogdetError:
            self.faults[file] = Fault(NO_IMAGE, f"{file}: {problem}")
            return None

    def _drop_strays(self) -> None:
        """A file whose image is missing must not take a mask, or the image of that name in another folder's care."""
        tree = self._finder.tree
        links = defaultdict(list)
        for file, match in self._matches.items():
            links[tree.folder_of(file), match.picture.folder].append(file)
        strengths = {(labels, images): affinity(tree.place(labels), tree.place(images))[:2] for labels, images in links}
        of_labels: dict[str, tuple[int, ...]] = {}
        of_images: dict[str, tuple[int, ...]] = {}
        for (labels, images), strength in strengths.items():
            of_labels[labels] = max(strength, of_labels.get(labels, strength))
            of_images[images] = max(strength, of_images.get(images, strength))
        at_home = {labels for (labels, _), files in links.items() if not self._matches[files[0]].foreign}
        for (labels, images), files in links.items():
            foreign = self._matches[files[0]].foreign and labels in at_home
            if foreign or strengths[labels, images] < min(of_labels[labels], of_images[images]):
                for file in files:
                    del self._matches[file]
                    self.faults[file] = Fault(NO_IMAGE, f"{file}: no image {file.stem!r} where the others are.")

    def _best(self, picture: Picture, files: list[Path]) -> Path:
        if len(files) == 1:
            return files[0]
        tree = self._finder.tree
        boxes = {file: self._parse(file).boxes for file in files}

        def rank(file: Path) -> tuple[int, ...]:
            labelled = not any(box.predicted for box in boxes[file])
            namesake = stem_key(file.stem) == stem_key(picture.name)
            closeness = affinity(tree.place(tree.folder_of(file)), tree.place(picture.folder))
            return labelled, namesake, file.stem == picture.name, *closeness

        best, second, *_ = sorted(files, key=rank, reverse=True)
        if rank(best) == rank(second) and boxes[best] != boxes[second]:
            remedy = "Remove one, or set train= to the folder of the right ones."
            self.faults[best] = Fault(NO_IMAGE, f"{best} and {second} both label {picture.name}. {remedy}")
        self.seconds.update(file for file in files if file != best)
        return best
