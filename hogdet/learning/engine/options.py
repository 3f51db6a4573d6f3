"""Options that state their type, and their range or choices, in their annotations."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

from hogdet.errors import HogdetError
from hogdet.features import Feature

_CHECKED = {int: Integral, float: Real, bool: bool, str: str, Feature: Feature, type(None): type(None), dict: Mapping}


@dataclass(frozen=True)
class Range:
    """The numbers from `low` to `high`, both included, as in `Annotated[int, Range(1, 12)]`."""

    low: float = -math.inf
    high: float = math.inf


Count = Annotated[int, Range(1)]
Positive = Annotated[float, Range(1e-9, 1e9)]
Share = Annotated[float, Range(1e-9, 1)]


def check_options(options: object, prefix: str = "") -> None:
    """Refuse an attribute that does not fit its annotation, as `cascade="false"` does not."""
    for name, hint in get_type_hints(type(options), include_extras=True).items():
        if name in vars(options) and (fault := _fault(getattr(options, name), hint)):
            raise HogdetError(f"{prefix}{name}={getattr(options, name)!r} {fault}")


def _fault(value: Any, hint: Any) -> str | None:
    origin, arguments = get_origin(hint) or hint, get_args(hint)
    if origin in (Union, UnionType):
        faults = [_fault(value, choice) for choice in arguments]
        return faults[0] if all(faults) else None
    if origin is Annotated:
        return next(filter(None, (_fault(value, part) for part in arguments)), None)
    if isinstance(hint, Range):
        return None if hint.low <= value <= hint.high else f"is outside {hint.low:g}..{hint.high:g}"
    if origin is Literal or isinstance(hint, tuple):
        return None if value in (arguments or hint) else f"is not one of {', '.join(map(str, arguments or hint))}"
    if origin in (list, tuple):
        if not isinstance(value, Collection) or (... in arguments and not len(value)):
            return "is not a list of one or more"
        faults = [_fault(item, arguments[0]) for item in value if arguments[1:] in ((), (...,)) and arguments]
        return next((f"has an item that {fault}" for fault in faults if fault), None)
    fits = isinstance(value, _CHECKED.get(origin, object)) and not (origin in (int, float) and type(value) is bool)
    return None if fits else f"is not {origin.__name__}"
