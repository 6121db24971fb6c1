"""Flags from the fields of the config. Only those that were typed reach the result."""

import argparse
import dataclasses
import json
import math
from collections.abc import Callable, Collection
from typing import Any

from her.base.imports import Reference
from her.config.fields import about, flag_name, kinds_of, words_of
from her.config.settings import FIELDS

_PLACEHOLDERS = {
    int: "N",
    float: "X",
    tuple: "N",
    dict: "JSON",
    str: "TEXT",
    list: "KEY",
    Reference: "MODULE:NAME",
}


def add_setting_flags(
    parser: argparse.ArgumentParser, names: Collection[str] = FIELDS, shown: Collection[str] = ()
) -> None:
    """Add a flag for each setting. If any are `shown`, the help lists only those, in one group."""
    groups: dict[str, Any] = {}
    for name in names:
        field = FIELDS[name]
        title = "Main settings" if shown else about(field).group
        if title not in groups:
            groups[title] = parser.add_argument_group(title, argument_default=argparse.SUPPRESS)
        text = about(field).help.replace("%", "%%")
        default = default_of(field)
        if default:
            text += f" (default: {default})"
        groups[title].add_argument(
            *map(flag_name, (name, *about(field).aliases)),
            dest=name,
            help=text if name in (shown or names) else argparse.SUPPRESS,
            **how_to_read(field),
        )


def add_loading_flags(parser: argparse.ArgumentParser) -> None:
    """The flags that `loading_options` reads."""
    parser.add_argument(
        "--waypoints",
        type=_no_landmarks,
        metavar="0",
        help="Leave out the policy's waypoints, so that its actor gets the goal itself.",
    )
    parser.add_argument(
        "--allow-import", action="store_true", help="Import the modules that the policy names."
    )
    parser.add_argument(
        "--plugins", nargs="+", default=(), metavar="MODULE:NAME", help="Import only these plugins."
    )


def loading_options(arguments: argparse.Namespace) -> dict[str, Any]:
    return {
        "allow_import": arguments.allow_import,
        "plugins": arguments.plugins,
        "waypoints": arguments.waypoints is None,
    }


def _no_landmarks(text: str) -> int:
    if text != "0":
        raise argparse.ArgumentTypeError(
            f"takes only 0 here, not {text!r}, since landmarks are chosen by `her train`"
        )
    return 0


def typed_settings(arguments: argparse.Namespace) -> dict[str, Any]:
    return {name: value for name, value in vars(arguments).items() if name in FIELDS}


def json_object(text: str) -> dict[str, Any]:
    try:
        value = json.loads(text)
    except json.JSONDecodeError:
        value = None
    if not isinstance(value, dict):
        raise argparse.ArgumentTypeError(f"""takes JSON such as '{{"name": 1}}', not {text!r}""")
    return value


def whole_number(least: int) -> Callable[[str], int]:
    def read(text: str) -> int:
        if not text.isdecimal() or int(text) < least:
            raise argparse.ArgumentTypeError(f"takes a whole number from {least} up, not {text!r}")
        return int(text)

    return read


def positive_number(text: str) -> float:
    value = _number_or_word(text)
    if isinstance(value, str) or not 0 < value < math.inf:
        raise argparse.ArgumentTypeError(f"takes a number above 0, not {text!r}")
    return value


def how_to_read(field: dataclasses.Field[Any]) -> dict[str, Any]:
    kinds = kinds_of(field)
    words = words_of(field)
    if bool in kinds:
        return {"action": argparse.BooleanOptionalAction}
    shown = [_PLACEHOLDERS[kind] for kind in kinds if kind in _PLACEHOLDERS] + words
    return {
        "metavar": "|".join(shown),
        "nargs": "+" if {tuple, list} & {*kinds} else "*" if Reference in kinds else None,
        "type": json_object
        if dict in kinds
        else str
        if {str, list, Reference} & {*kinds}
        else _number_or_word,
    }


def _number_or_word(text: str) -> int | float | str:
    """Parse a number if the text is one. The config checks the result."""
    for kind in (int, float):
        try:
            return kind(text)
        except ValueError:
            pass
    return text


def default_of(field: dataclasses.Field[Any]) -> str:
    """The default as it would be typed. It is empty for a setting that is off or unset."""
    value = field.default
    if value is False or value in (None, (), dataclasses.MISSING):
        return ""
    return " ".join(map(str, value)) if isinstance(value, tuple) else str(value)
