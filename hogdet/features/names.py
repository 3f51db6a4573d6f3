"""Building features from a short name, or from the JSON in a model file."""

import inspect
import json
import re
from collections.abc import Callable
from typing import Any, TypeVar

from hogdet.errors import HogdetError
from hogdet.features.base import Feature, Stack, check_members
from hogdet.features.haar import Haar
from hogdet.features.hog import HOG
from hogdet.features.options import choose
from hogdet.features.patterns.patterns import CSLBP, CSLTP, LBP, LTP, SHARED_OPTIONS
from hogdet.features.patterns.quantised import LQP

Kind = Callable[..., Feature]
F = TypeVar("F", bound=Feature)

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
_BUILT_IN = frozenset(_NAMES)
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


def register(name: str) -> Callable[[type[F]], type[F]]:
    """A decorator that lets model files, and `features=`, name a feature of your own.

    Its constructor must take its `options`. A program that loads such a model registers the class first, since a
    file holds only the name.
    """

    def decorate(kind: type[F]) -> type[F]:
        if not re.fullmatch("[a-z][a-z0-9]*", name) or name in _BUILT_IN:
            raise HogdetError(f"a feature needs a name of lower-case letters and digits that is not built in: {name!r}")
        kind.registered_as, _KINDS[name], _NAMES[name] = name, kind, (kind, {})
        _KINDS.setdefault(kind.__name__, kind)  # what files of formats 1 and 2 call it
        return kind

    return decorate


def check_registered(feature: Feature) -> None:
    """Raises `HogdetError` unless `from_spec` would give this very kind of feature."""
    for member in feature.members if type(feature) is Stack else [feature]:
        if _KINDS.get(member.spec()["kind"]) is not type(member):
            name = type(member).__name__
            raise HogdetError(f'the feature {name} needs a name: put @hogdet.features.register("{name.lower()}") on it')
        if _single(**json.loads(member.identity)).identity != member.identity:
            raise HogdetError(f"the constructor of {type(member).__name__} does not restore its options")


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
    if kind not in _KINDS:
        raise HogdetError(f"unknown kind of feature {kind!r}; first import the code that registers it")
    return _KINDS[kind](**options)
