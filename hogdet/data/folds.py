"""Holding images out, without parting the copies of a photo or the frames of a clip."""

import random
from collections.abc import Collection, Hashable, Sequence
from pathlib import PurePath

from hogdet.data.names import natural, original_name
from hogdet.data.sample import Sample
from hogdet.errors import HogdetError

DOMINANT = 0.9  # a group with more than this share of the images has to be cut
_GAP, _LONGEST_GAP = 0.04, 25  # the frames left unused at a cut: a share of the clip, and at most


def group_folds(samples: Sequence[Sample], with_objects: Sequence[int], count: int) -> list[list[int]]:
    """The samples' numbers in up to `count` folds, each with its share of those `with_objects`.

    A group stays in one fold, unless it is nearly all there is: such a clip is cut into stretches of consecutive
    frames. There are no folds if the objects cannot be divided.
    """
    used = set(with_objects)
    order = [*with_objects, *(number for number in range(len(samples)) if number not in used)]
    names = [sample.path.stem if sample.path else PurePath(sample.name).stem for sample in samples]
    units = []
    for unit in _units(order, [sample.group for sample in samples]):
        dominant = len(used.intersection(unit)) > DOMINANT * len(used)
        units += _stretches(_frames(unit, names), used, count) if dominant else [unit]
    count = min(count, sum(not used.isdisjoint(unit) for unit in units))
    if count < 2:
        return []
    folds: list[list[int]] = [[] for _ in range(count)]
    objects = [0] * count
    for unit in sorted(units, key=lambda unit: (-len(used.intersection(unit)), -len(unit))):
        share = len(used.intersection(unit))
        loads = objects if share else [len(fold) for fold in folds]
        lightest = loads.index(min(loads))
        folds[lightest] += unit
        objects[lightest] += share
    return [sorted(fold) for fold in folds]


def held_out(
    names: Sequence[str], groups: Sequence[Hashable | None], fraction: float, seed: int
) -> tuple[list[int], list[int]]:
    """The numbers of about `fraction` of the images, in whole groups, and of those that neither side may use.

    If one clip is nearly all there is, its end is held out, and a few frames before that go unused.
    """
    if not 0 <= fraction < 1:
        raise HogdetError(f"Cannot hold out a fraction of {fraction}. Give one from 0 to below 1.")
    if not fraction or not names:
        return [], []
    wanted = min(max(round(fraction * len(names)), 1), len(names) - 1)
    units = _units(range(len(names)), groups)
    if len(units) == len(names) > 1:
        return sorted(random.Random(seed).sample(range(len(names)), wanted)), []
    largest = max(units, key=len)
    if len(largest) > DOMINANT * len(names) and len(frames := _frames(largest, names)) > 1:
        cut = len(frames) - min(max(round(fraction * len(frames)), 1), len(frames) - 1)
        gap = min(max(round(_GAP * len(frames)), 1), _LONGEST_GAP, cut - 1)
        return _joined(frames[cut:]), _joined(frames[cut - gap : cut])
    if len(units) == 1:
        raise HogdetError(f"Cannot hold out a fraction of {fraction} from one training image, or copies of one.")
    random.Random(seed).shuffle(units)
    held: list[int] = []
    for unit in units:
        if len(held) + len(unit) / 2 <= wanted and len(held) + len(unit) < len(names):
            held += unit
    smallest = min(units, key=len)
    return sorted(held or smallest), []


def _units(numbers: Sequence[int], groups: Sequence[Hashable | None]) -> list[list[int]]:
    """The numbers by group, in order of first appearance."""
    units: dict[Hashable, list[int]] = {}
    for number in numbers:
        units.setdefault(number if groups[number] is None else (groups[number],), []).append(number)
    return list(units.values())


def _frames(clip: list[int], names: Sequence[str]) -> list[list[int]]:
    """The clip's frames in order of time, each with its copies."""
    frames: dict[str, list[int]] = {}
    for number in clip:
        frames.setdefault(original_name(names[number]), []).append(number)
    return [frames[name] for name in sorted(frames, key=natural)]


def _stretches(frames: list[list[int]], used: Collection[int], count: int) -> list[list[int]]:
    """Up to `count` runs of frames, with equal shares of those that are `used`."""
    shown = [any(number in used for number in frame) for frame in frames]
    total, before = sum(shown), 0
    stretches: list[list[int]] = [[] for _ in range(count)]
    for frame, has_objects in zip(frames, shown, strict=True):
        stretches[min(before * count // total, count - 1)] += frame
        before += has_objects
    return [stretch for stretch in stretches if stretch]


def _joined(frames: list[list[int]]) -> list[int]:
    return sorted(number for frame in frames for number in frame)
