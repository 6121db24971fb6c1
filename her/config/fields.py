"""How a setting is declared, and how a value is checked against its declaration."""

import dataclasses
import functools
import json
import operator
import os
import types
import typing
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypeVar

import numpy as np

from her.base.errors import InputError, did_you_mean
from her.base.imports import Reference
from her.base.json_arrays import array_as_json

# In the type of a field, these stand for what only a request may hold: "auto", and None.
Auto = TypeVar("Auto")
Unset = TypeVar("Unset")
References = tuple[Any, ...]  # each as module:Name, or in Python as the class or function itself
Names = tuple[str, ...]
Field = dataclasses.Field[Any]

_HUGE = 3e38  # beyond this, float32 has only infinity
_TASK_OPTIONS = ("env_kwargs", "test_env_kwargs")  # these may hold arrays
_KIND_NAMES = {
    bool: "true or false",
    int: "a whole number",
    float: "a finite number",
    str: "text",
    dict: 'a JSON object such as {"name": 1}',
    tuple: "a list of whole numbers",
    list: "a list of names",
    Reference: "a list of names such as my_file:Name",
}
_BOUND_WORDS = {"ge": "at least", "gt": "above", "le": "at most", "lt": "below"}


@dataclass(frozen=True)
class About:
    """What a field of the config says about itself, beyond its type and default."""

    group: str
    help: str
    bounds: Mapping[str, Any]
    aliases: tuple[str, ...]

    @property
    def limits(self) -> list[tuple[str, float]]:
        """Each bound in words, with its value."""
        return [(_BOUND_WORDS[name], limit) for name, limit in self.bounds.items()]


def setting(
    default: Any, group: str, help: str, *, aliases: tuple[str, ...] = (), **bounds: float
) -> Any:
    """Declare a field. Its bounds are those of pydantic's `Field`: `ge`, `gt`, `le` and `lt`."""
    metadata = {"about": About(group, help, bounds, aliases)}
    if isinstance(default, dict):
        return dataclasses.field(default_factory=default.copy, hash=False, metadata=metadata)
    return dataclasses.field(default=default, metadata=metadata)


def about(field: Field) -> About:
    found: About = field.metadata["about"]
    return found


def flag_name(name: str) -> str:
    return "--" + name.replace("_", "-")


def kinds_of(field: Field) -> list[Any]:
    """The plain types that a field takes, with `NoneType` if it is optional."""
    kinds: list[Any] = []
    for member in _members(field):
        origin = typing.get_origin(member)
        if member == References:
            kinds.append(Reference)
        elif member == Names:
            kinds.append(list)
        elif origin is not Literal:
            kinds.append(origin or member)
    return kinds


def words_of(field: Field) -> list[str]:
    """The fixed words that a field takes."""
    literals = [member for member in _members(field) if typing.get_origin(member) is Literal]
    return [word for literal in literals for word in typing.get_args(literal)]


def checked(field: Field, value: Any) -> Any:
    """The value in the field's own type, or an error that says what the field takes."""
    if value is field.default or (isinstance(value, Reference) and field.type is str):
        return value
    if isinstance(value, list) and value in ([word] for word in words_of(field)):
        (value,) = value  # from a flag that takes several values, or one word
    try:
        if field.name in _TASK_OPTIONS and isinstance(value, Mapping):
            value = json.loads(json.dumps(dict(value), default=array_as_json))
        return _validator(field).validate_python(_plain(value, kinds_of(field)))
    except (TypeError, ValueError) as error:
        raise InputError(_refusal(field, value, error)) from None


def _members(field: Field) -> list[Any]:
    """The types that a request may give."""
    is_union = typing.get_origin(field.type) in (typing.Union, types.UnionType)
    members = typing.get_args(field.type) if is_union else (field.type,)
    in_a_request: dict[Any, Any] = {Auto: Literal["auto"], Unset: types.NoneType}
    return [in_a_request.get(member, member) for member in members]


@functools.cache
def _validator(field: Field) -> Any:
    import pydantic  # slow to import, and defaults need no check

    def bounded(kind: Any) -> Any:
        if kind in (int, float):
            return Annotated[kind, pydantic.Field(**about(field).bounds)]
        if typing.get_origin(kind) is tuple:
            return types.GenericAlias(tuple, (bounded(typing.get_args(kind)[0]), ...))
        return kind

    union = functools.reduce(operator.or_, map(bounded, _members(field)))
    rules = pydantic.ConfigDict(strict=True, str_min_length=1, allow_inf_nan=False)
    return pydantic.TypeAdapter(union, config=None if dict in kinds_of(field) else rules)


def _plain(value: Any, kinds: list[Any]) -> Any:
    """Convert what programs pass, such as NumPy's numbers, 1e6 for a count, paths or lists."""
    if Reference in kinds:
        return tuple(map(Reference.to, value if isinstance(value, list | tuple) else [value]))
    if list in kinds and isinstance(value, str):
        return (value,)
    if isinstance(value, Mapping):
        return json.loads(json.dumps(dict(value), allow_nan=False))
    if kinds == [tuple, types.NoneType]:  # one number or several
        numbers = np.ravel(value)
        is_whole = numbers.dtype.kind in "iu"
        return tuple((numbers if is_whole else np.minimum(numbers, 1e30)).tolist())  # inf too
    if isinstance(value, list | tuple) and value:
        return tuple(_plain(item, [int]) for item in value)
    if isinstance(value, np.generic):
        value = value.item()
    if (isinstance(value, int | float) and abs(value) >= _HUGE) or value == ():
        raise ValueError
    if isinstance(value, float) and int in kinds and value.is_integer():
        return int(value)
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _refusal(field: Field, value: Any, error: Exception) -> str:
    flag = flag_name(field.name)
    faults = error.errors() if hasattr(error, "errors") else []
    for fault in faults:
        if fault["type"].startswith(("greater_than", "less_than")):
            rule = " and ".join(f"{words} {limit}" for words, limit in about(field).limits)
            return f"{flag} must be {rule}, not {fault['input']}."

    words = words_of(field)
    expected = [_KIND_NAMES[kind] for kind in kinds_of(field) if kind in _KIND_NAMES] + words
    if field.name == "goal_tolerance":
        expected = ["one number or several"]
    listed = " or ".join(filter(None, [", ".join(expected[:-1]), expected[-1]]))
    hint = did_you_mean(value, words) if isinstance(value, str) else ""
    return f"{flag} takes {listed}, not {value!r}.{hint}"
