"""Which images train, validate and test."""

import os
import random
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, TypeVar

from hogdet.data.formats import Format
from hogdet.data.formats.entries import Entry, to_samples
from hogdet.data.notes import some
from hogdet.data.sample import Sample
from hogdet.errors import HogdetError

Choice = str | os.PathLike[str] | float | Literal[False] | None
T = TypeVar("T")

_USUAL_NAMES = {
    "train": ("trainval", "train", "training"),
    "val": ("val", "valid", "validation"),
    "test": ("test", "testing"),
}
_TEST_FRACTION = 0.2
_FEWEST_TO_HOLD_OUT = 20


def read_splits(
    dataset: Format, train: Choice, val: Choice, test: Choice, seed: int
) -> tuple[list[Sample], list[Sample], list[Sample]]:
    """The three splits. Skipping one with False never moves images into another."""
    choices = {"train": train, "val": val, "test": test}
    present = dataset.splits()
    sources = _sources(dataset, present, choices)
    if "train" not in sources and train is not False:
        raise HogdetError(f"{dataset.root}: found no training split. {_advice(dataset, 'train')}")
    fractions = {role: choice for role in ("test", "val") if isinstance(choice := choices[role], float)}
    undivided = not train and not isinstance(test, float) and "test" not in sources

    entries: dict[str, list[Entry]] = {role: [] for role in choices}
    for role, choice in choices.items():
        feeds_others = role == "train" and (fractions or undivided)
        if role in sources and (choice is not False or feeds_others):
            entries[role] = dataset.read(sources[role])
            if not entries[role] and (choice or role == "train"):
                raise HogdetError(f"{sources[role]}: no images in the {role} split. Check root and the format.")

    if not train and sources.get("train") == present.get("all"):  # all that is not named otherwise
        taken = _images(entries["val"] + entries["test"])
        entries["train"] = [entry for entry in entries["train"] if entry.path not in taken]
    if undivided and len(_images(entries["train"])) >= _FEWEST_TO_HOLD_OUT:
        fractions = {"test": _TEST_FRACTION} | fractions
        dataset.notes.say("Found no test split. Name one with test=, or set test=0 to train on every image.")
    for role, fraction in fractions.items():
        pool = entries["train"]
        held = set(hold_out(sorted(_images(pool)), fraction, seed)[1])
        entries[role] = [entry for entry in pool if entry.path in held]
        entries["train"] = [entry for entry in pool if entry.path not in held]
        if held:
            dataset.notes.say(f"Held out {len(held)} training images as {role}, with seed {seed}.")
    for role in ("val", "test"):
        for image in sorted(_images(entries["train"]) & _images(entries[role])):
            dataset.notes.count(f"Images in both train and {role}, which inflates AP", image)

    def samples(role: str) -> list[Sample]:
        return [] if choices[role] is False else to_samples(entries[role], dataset.notes)

    return samples("train"), samples("val"), samples("test")


def hold_out(items: Sequence[T], fraction: float, seed: int) -> tuple[list[T], list[T]]:
    """The items kept and those held out, each in their order."""
    if not 0 <= fraction < 1:
        raise HogdetError(f"Cannot hold out a fraction of {fraction}. Give one from 0 to below 1.")
    if fraction and len(items) == 1:
        raise HogdetError(f"Cannot hold out a fraction of {fraction} from one training image.")
    count = min(max(round(fraction * len(items)), 1), len(items) - 1) if fraction and items else 0
    held = set(random.Random(seed).sample(range(len(items)), count))
    return [item for i, item in enumerate(items) if i not in held], [items[i] for i in sorted(held)]


def _images(entries: list[Entry]) -> set[Path]:
    return {entry.path for entry in entries}


def _sources(dataset: Format, present: dict[str, Path], choices: dict[str, Choice]) -> dict[str, Path]:
    """The file or folder behind each role that has one."""
    named = {
        role: _named(dataset, present, role, str(choice))
        for role, choice in choices.items()
        if choice and (role == "train" or not isinstance(choice, float))
    }
    free = {name: path for name, path in present.items() if path not in named.values()}
    unnamed = [role for role, choice in choices.items() if choice is None or choice is False]
    usual = {role: free[name] for role in unnamed if (name := _usual(present, role, choices[role])) in free}
    if not usual and "train" in unnamed and (len(free) == 1 or "all" in free):
        usual["train"] = free.get("all") or next(iter(free.values()))
    sources = usual | named

    if "train" in sources and "trainval" in sources["train"].stem.lower():  # it contains val
        if "val" in usual:
            del sources["val"]
        elif "train" in usual and "train" in free and "val" in present.keys() - free.keys():
            sources["train"] = free["train"]
    if "val" in sources and "val" in usual and "test" in unnamed and "test" not in sources:
        sources["test"] = sources.pop("val")
        dataset.notes.say("Found no test split, so the validation split serves as one.")
    return sources


def _named(dataset: Format, present: dict[str, Path], role: str, name: str) -> Path:
    """A split by its name, a file, a split by part of its name (`val2017`), or a folder."""
    exact = [path for known, path in present.items() if known.lower() == name.lower()]
    places = [Path(os.path.abspath(path)) for path in (dataset.root / name, os.path.expanduser(name))]
    part = re.compile(rf"(?<![a-z0-9]){re.escape(name)}(?![a-z])", re.IGNORECASE)
    alike = [path for known, path in present.items() if part.search(known)]
    candidates = [*exact, *filter(os.path.isfile, places), *alike * (len(alike) == 1)]
    if found := candidates or list(filter(os.path.isdir, places)):
        return found[0]
    raise HogdetError(f"{role}={name}: no such split or file in {dataset.root}. {_advice(dataset, role)}")


def _usual(present: dict[str, Path], role: str, choice: Choice) -> str:
    """The split with one of the role's usual names, else the only one with such a word in it, else ""."""
    exact = [name for usual in _USUAL_NAMES[role] for name in present if name.lower() == usual]
    alike = [name for name in present if set(re.findall("[a-z]+", name.lower())) & set(_USUAL_NAMES[role])]
    if not exact and len(alike) > 1 and choice is not False:
        raise HogdetError(f"Several splits could be {role}: {some(alike)}. Choose one with {role}=.")
    return next(iter(exact + alike), "")


def _advice(dataset: Format, role: str) -> str:
    names = sorted(dataset.splits(), key=len)
    return f"Set {role}= to a file or one of: {some(names, 8)}." if names else "Check root and the format."
