"""Settings from a TOML file."""

import tomllib
from pathlib import Path
from typing import Any

from her.config import FIELDS, by_field_name
from her.errors import InputError
from her.files import read_text
from her.settings import checked


def read_config_file(path: Path) -> tuple[str | None, dict[str, Any]]:
    """The preset that the file names, if any, and its checked settings by field name."""
    text = read_text(path)
    try:
        table = tomllib.loads(text)
        preset = table.pop("preset", None)
        values = by_field_name(table)
        return preset, {name: checked(FIELDS[name], value) for name, value in values.items()}
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from error
    except InputError as error:
        raise InputError(f"In {path}: {error}") from error
