"""Building features from a short name, or from the JSON in a model file."""

import inspect
from collections.abc import Callable
from typing import Any

from hogdet.errors import HogdetError
from hogdet.features.base import Feature, Stack, check_members
from hogdet.features.haar import Haar
from hogdet.features.hog import HOG
from hogdet.features.options import choose
from hogdet.features.patterns import CSLBP, CSLTP, LBP, LTP, SHARED_OPTIONS
from hogdet.features.quantised import LQP

Kind = Callable[..., Feature]

_PATTERNS: tuple[Kind, ...] = LBP, LTP, CSLBP, CSLTP, LQP
_KINDS: dict[str, Kind] = {"HOG": HOG, "Haar": Haar, **{kind.__name__: kind for kind in _PATTERNS}}
_OPTIONS = {kind: {*inspect.signature(kind).parameters, *SHARED_OPTIONS} - {"options"} for kind in _PATTERNS}
_NAMES: dict[str, tuple[Kind, dict[str, Any]]] = {
    **{name.lower(): (kind, {}) for name, kind in _KINDS.items()},
    "hog13": (HOG, {"dim": 13}),
    "hog36": (HOG, {"dim": 36}),
    "cslbpw": (CSLBP, {"weighted": True}),
    "csltpw": (CSLTP, {"weighted": True}),
}
_CONCATENATED = {"rgb_concat": ("red", "green", "blue"), "opponent_concat": ("red_green", "yellow_blue", "intensity")}


def named(name: str, cell: int = 8, **patterns: Any) -> Feature:
    """Features such as `"hog"` or `"lbp_ltp_hog"`. Each of the `patterns` options goes to those that take it.

    `colour` may also be `rgb_concat` or `opponent_concat`, which give each channel its own histograms.

    >>> named("lbp_ltp_hog", threshold=3, colour="rgb_concat").dim
    562
    """
    known = dict.fromkeys(sorted(set().union(*_OPTIONS.values())))
    for option in patterns:
        choose("pattern option", option, known)
    members: list[Feature] = []
    for word in name.split("_"):
        if word not in _NAMES:
            raise HogdetError(f"unknown feature {word!r}; join any of {', '.join(sorted(_NAMES))} by '_'")
        kind, fixed = _NAMES[word]
        options = {key: value for key, value in patterns.items() if key in _OPTIONS.get(kind, ())} | fixed
        channels = [{"colour": colour} for colour in _CONCATENATED.get(str(options.get("colour")), ())]
        members += [kind(cell=cell, **options | channel) for channel in channels or [{}]]
    return members[0] if len(members) == 1 else Stack(*members)


def from_spec(spec: dict[str, Any]) -> Feature:
    """The inverse of `Feature.spec`. Raises `HogdetError` for anything else."""
    try:
        if spec["kind"] != "Stack":
            return _single(**spec)
        check_members([member["kind"] for member in spec["members"]])
        return Stack(*(_single(**member) for member in spec["members"]))
    except (LookupError, TypeError) as error:
        raise HogdetError(f"not a description of features ({error!r})") from None


def _single(kind: str, **options: Any) -> Feature:
    return choose("kind of feature", kind, _KINDS)(**options)
