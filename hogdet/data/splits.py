"""Which images train, validate and test."""

import os
import random
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, TypeVar

from hogdet.data.entries import Entry, to_samples
from hogdet.data.formats import Format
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
    sources = _sources(dataset, choices)
    if is_fraction(train):
        raise HogdetError(f"train={train}: expected a split name or a file.")
    if train is not False and "train" not in sources:
        raise HogdetError(f"{dataset.root}: found no training split. {_advice(dataset, 'train')}")

    fractions = {role: choice for role, choice in choices.items() if isinstance(choice, float)}
    undivided = not train and not test and "test" not in sources
    entries = {role: dataset.read(path) for role, path in sources.items() if choices[role] is not False}
    pool = entries.get("train")
    if pool is None:
        pool = dataset.read(sources["train"]) if "train" in sources and (fractions or undivided) else []
    if undivided and len(pool) >= _FEWEST_TO_HOLD_OUT:
        fractions["test"] = _TEST_FRACTION
        dataset.notes.say("Found no test split. Name one with test=, or name train= to train on every image.")
    for role in ("test", "val"):
        if role in fractions:
            kept, held = hold_out(sorted({entry.path for entry in pool}), fractions[role], seed)
            entries[role], pool = _only(pool, held), _only(pool, kept)
            dataset.notes.say(f"Held out {len(held)} training images as {role}, with seed {seed}.")
    entries["train"] = pool

    entries = {role: entries.get(role, []) if choice is not False else [] for role, choice in choices.items()}
    _check(dataset, entries, sources, choices)
    train_samples, val_samples, test_samples = (
        to_samples(split, dataset.notes) for split in entries.values()
    )
    return train_samples, val_samples, test_samples


def is_fraction(choice: Choice) -> bool:
    return isinstance(choice, float)


def hold_out(items: Sequence[T], fraction: float, seed: int) -> tuple[list[T], list[T]]:
    """The items kept and those held out, each in their order."""
    if not 0 <= fraction < 1:
        raise HogdetError(f"Cannot hold out a fraction of {fraction}. Give one from 0 to below 1.")
    count = min(max(round(fraction * len(items)), 1), len(items) - 1) if fraction and items else 0
    held = set(random.Random(seed).sample(range(len(items)), count))
    return [item for i, item in enumerate(items) if i not in held], [items[i] for i in sorted(held)]


def _only(entries: list[Entry], images: list[Path]) -> list[Entry]:
    wanted = set(images)
    return [entry for entry in entries if entry.path in wanted]


def _sources(dataset: Format, choices: dict[str, Choice]) -> dict[str, Path]:
    """The file or folder behind each role that has one."""
    present = dataset.splits()
    named = {
        role: _named(dataset, present, role, str(choice))
        for role, choice in choices.items()
        if choice and not is_fraction(choice)
    }
    free = {name: path for name, path in present.items() if not any(map(path.samefile, named.values()))}
    sources = dict(named)
    for role, choice in choices.items():
        if not choice and not is_fraction(choice) and (path := _usual(free, role, choice is None)):
            sources[role] = path

    if "train" in sources and "trainval" in sources["train"].stem.lower():
        if "val" not in named:
            sources.pop("val", None)
        elif "train" not in named and "train" in free and sources["val"] == present.get("val"):
            sources["train"] = free["train"]
    if "train" not in sources and not sources.keys() - named.keys():
        if len(free) == 1 or ("all" in free and not named):
            sources["train"] = free.get("all", next(iter(free.values())))
    if "val" in sources and "val" not in named and "test" not in sources and not choices["test"]:
        sources["test"] = sources.pop("val")
        dataset.notes.say(f"Found no test split, so {sources['test'].name} serves as one.")
    return sources


def _named(dataset: Format, present: dict[str, Path], role: str, name: str) -> Path:
    for known, path in present.items():
        if known.lower() == name.lower():
            return path
    for path in (dataset.root / name, Path(name).expanduser()):
        if os.path.exists(path):
            return path
    raise HogdetError(f"{role}={name}: no such split or file in {dataset.root}. {_advice(dataset, role)}")


def _usual(present: dict[str, Path], role: str, needed: bool) -> Path | None:
    """The split called by one of the role's usual names, or else the only one with such a word in its name."""
    lowered = {name.lower(): path for name, path in present.items()}
    for name in _USUAL_NAMES[role]:
        if name in lowered:
            return lowered[name]
    alike = [name for name in present if set(re.findall("[a-z]+", name.lower())) & set(_USUAL_NAMES[role])]
    if len(alike) > 1 and needed:
        raise HogdetError(f"Several splits could be {role}: {some(alike)}. Choose one with {role}=.")
    return present[alike[0]] if alike else None


def _advice(dataset: Format, role: str) -> str:
    names = sorted(dataset.splits(), key=len)
    return f"Set {role}= to a file or one of: {some(names, 8)}." if names else "Check root and the format."


def _check(
    dataset: Format, entries: dict[str, list[Entry]], sources: dict[str, Path], choices: dict[str, Choice]
) -> None:
    for role, path in sources.items():
        if not entries[role] and (choices[role] or (role == "train" and choices[role] is None)):
            raise HogdetError(f"{path}: no images in the {role} split. Check root and the format.")
    trained = {entry.path for entry in entries["train"]}
    for role in ("val", "test"):
        for image in sorted(trained & {entry.path for entry in entries[role]}):
            dataset.notes.count(f"Images in both train and {role}, which inflates AP", image)
