"""How a setting is declared, and how a value is checked against its declaration."""

import dataclasses
import json
import numbers
import operator
import os
import types
import typing
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from her.base.errors import InputError, did_you_mean

_BOUNDS: dict[str, Callable[[Any, Any], bool]] = {
    "at_least": operator.ge,
    "above": operator.gt,
    "at_most": operator.le,
    "below": operator.lt,
}
_HUGE = 3e38  # beyond this, float32 has only infinity
_KIND_NAMES = {
    bool: "true or false",
    int: "a whole number",
    float: "a finite number",
    str: "text",
    dict: 'a JSON object such as {"name": 1}',
    tuple: "a list of whole numbers",
}


@dataclass(frozen=True)
class About:
    """What a field of the config says about itself, beyond its type and default."""

    group: str
    help: str
    bounds: Mapping[str, float]
    aliases: tuple[str, ...]


def setting(
    default: Any,
    group: str,
    help: str,
    *,
    aliases: tuple[str, ...] = (),
    **bounds: float,
) -> Any:
    """Declare a field. Bounds are `at_least`, `above`, `at_most` and `below`."""
    metadata = {"about": About(group, help, bounds, aliases)}
    if isinstance(default, dict):
        return dataclasses.field(default_factory=default.copy, hash=False, metadata=metadata)
    return dataclasses.field(default=default, metadata=metadata)


def about(field: dataclasses.Field[Any]) -> About:
    found: About = field.metadata["about"]
    return found


def flag_name(name: str) -> str:
    return "--" + name.replace("_", "-")


def kinds_of(field: dataclasses.Field[Any]) -> list[Any]:
    """The plain types that a field takes, with `NoneType` if it is optional."""
    return [
        typing.get_origin(member) or member
        for member in _members(field)
        if typing.get_origin(member) is not Literal
    ]


def words_of(field: dataclasses.Field[Any]) -> list[str]:
    """The fixed words that a field takes."""
    literals = [member for member in _members(field) if typing.get_origin(member) is Literal]
    return [word for one in literals for word in typing.get_args(one)]


def checked(field: dataclasses.Field[Any], value: Any) -> Any:
    """The value in the field's own type, or an error that says what the field takes."""
    kinds, words = kinds_of(field), words_of(field)
    if (isinstance(value, str) and value in words) or (value is None and types.NoneType in kinds):
        return value
    for kind in kinds:
        converted = _as_kind(kind, value)
        if converted is not None:
            _check_bounds(field, converted)
            return converted
    expected = [_KIND_NAMES[kind] for kind in kinds if kind in _KIND_NAMES] + words
    listed = " or ".join(filter(None, [", ".join(expected[:-1]), expected[-1]]))
    hint = did_you_mean(value, words) if isinstance(value, str) else ""
    raise InputError(f"{flag_name(field.name)} takes {listed}, not {value!r}.{hint}")


def _members(field: dataclasses.Field[Any]) -> tuple[Any, ...]:
    is_union = typing.get_origin(field.type) in (typing.Union, types.UnionType)
    return typing.get_args(field.type) if is_union else (field.type,)


def _as_kind(kind: Any, value: Any) -> Any:
    """The value as `kind`, or None if it is not one."""
    if kind is bool or isinstance(value, bool):
        return value if kind is bool and isinstance(value, bool) else None
    if kind is int and isinstance(value, numbers.Integral):
        return int(value)
    if kind in (int, float) and isinstance(value, numbers.Real) and -_HUGE < value < _HUGE:  # type: ignore[operator]
        return kind(value) if kind is float or float(value).is_integer() else None
    if kind is str and isinstance(value, str | os.PathLike):
        return os.fspath(value) or None
    if kind is tuple and isinstance(value, list | tuple):
        items = tuple(_as_kind(int, item) for item in value)
        return items if items and None not in items else None
    if kind is dict and isinstance(value, Mapping):
        try:
            return json.loads(json.dumps(dict(value), allow_nan=False))
        except (TypeError, ValueError):
            return None
    return None


def _check_bounds(field: dataclasses.Field[Any], value: Any) -> None:
    bounds = about(field).bounds
    for item in value if isinstance(value, tuple) else [value]:
        if not all(_BOUNDS[name](item, limit) for name, limit in bounds.items()):
            rule = " and ".join(f"{name.replace('_', ' ')} {at}" for name, at in bounds.items())
            raise InputError(f"{flag_name(field.name)} must be {rule}, not {item}.")
