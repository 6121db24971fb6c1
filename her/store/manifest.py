"""config.json: the settings of a run, and what it ran on."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from her.base.errors import InputError
from her.base.files import read_text, write_whole
from her.base.versions import FORMAT, require_known_format
from her.config.settings import FIELDS, Config
from her.store.folder import MANIFEST, holds_run
from her.store.migrations import upgraded_manifest


def write_manifest(folder: Path, config: Config, facts: Mapping[str, Any]) -> None:
    """Settings and facts stand side by side at the top level."""
    content = {"format": FORMAT, **vars(config), **facts}
    lines = (f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in content.items())
    write_whole(folder / MANIFEST, ("{\n" + ",\n".join(lines) + "\n}\n").encode())


def read_manifest(folder: Path) -> tuple[Config, dict[str, Any]]:
    """The run's settings, and the other facts. A setting newer than the file has its default."""
    path = folder / MANIFEST
    if not holds_run(folder):
        raise InputError(f"There is no run in {folder}: it has no {MANIFEST}.")
    try:
        content = json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise InputError(f"{path} is not valid JSON: {error}.") from error
    require_known_format(content, path)
    content = upgraded_manifest(content)
    for name in ("env_name", "seed", "num_workers"):
        if content.get(name) is None:
            raise InputError(f"{path} is damaged, or was not written by her: it has no {name!r}.")
    try:
        config = Config(**{name: value for name, value in content.items() if name in FIELDS})
    except InputError as error:
        raise InputError(f"In {path}: {error}") from error
    return config, {name: value for name, value in content.items() if name not in FIELDS}
