"""Settings from a TOML file."""

import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from her.base.errors import InputError
from her.base.files import read_text
from her.config.fields import checked
from her.config.settings import FIELDS, by_field_name


def read_config_file(path: Path) -> tuple[str | None, dict[str, Any]]:
    """The preset that the file names, if any, and its checked settings by field name."""
    with toml_table(path) as table:
        preset = table.pop("preset", None)
        values = by_field_name(table)
        return preset, {name: checked(FIELDS[name], value) for name, value in values.items()}


@contextmanager
def toml_table(path: Path) -> Iterator[dict[str, Any]]:
    """The file's content. Wrong input that the block finds in it is reported with its name."""
    text = read_text(path)
    try:
        yield tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from error
    except InputError as error:
        raise InputError(f"In {path}: {error}") from error
