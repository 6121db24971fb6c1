"""Run folders as one table."""

import json
import os
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from her.analysis.progress_file import read_progress
from her.base.errors import InputError
from her.base.files import PathLike, user_path
from her.store.folder import MANIFEST, PROGRESS, QUICK, holds_run
from her.store.manifest import read_manifest
from her.store.sources import sources_in


def load_runs(paths: PathLike | Iterable[PathLike]) -> pd.DataFrame:
    """A row for each epoch of each run: `run` (its folder), the log's columns, and the settings.

    A path is a run folder, or a folder with run folders anywhere below it.
    """
    given = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    folders = {folder.resolve(): folder for path in given for folder in _find(user_path(path))}
    tables = {folder: _load(folder) for folder in folders.values()}
    if all(table is None for table in tables.values()):
        raise InputError(f"No run has finished an epoch in: {', '.join(map(str, given))}")
    for folder, table in tables.items():
        if table is None:
            warnings.warn(f"{folder} has finished no epoch, so it has no rows.", stacklevel=2)
    return pd.concat([table for table in tables.values() if table is not None], ignore_index=True)


def _find(path: Path) -> list[Path]:
    if path.name in (PROGRESS, MANIFEST) and path.is_file():
        path = path.parent
    if not path.is_dir():
        raise InputError(f"There is no folder {path}.")
    if holds_run(path):
        return [path]
    # A log with no settings beside it counts, so that it is reported and not silently left out.
    found = sorted({file.parent for name in (MANIFEST, PROGRESS) for file in path.rglob(name)})
    found = [one for one in found if QUICK not in one.relative_to(path).parts] or found
    if not found:
        raise InputError(f"There is no run in {path}, or below it: no {MANIFEST} was found.")
    return found


def _load(folder: Path) -> pd.DataFrame | None:
    config, facts = read_manifest(folder)
    if not (folder / PROGRESS).exists() or (log := read_progress(folder / PROGRESS)).empty:
        return None
    settings = {
        name: _as_json(value) if isinstance(value, dict) else value
        for name, value in vars(config).items()
    }
    about = {"ranks": facts.get("ranks"), "sources": _as_json(sources_in(facts))}
    described = pd.DataFrame([{"run": str(folder), **settings, **about}])
    log = log.drop(columns=described.columns, errors="ignore")  # as in a table saved from here
    return (
        described[["run"]].join(log, how="cross").join(described.drop(columns="run"), how="cross")
    )


def _as_json(value: dict[str, Any]) -> str:
    """Text, so that pandas can group by it."""
    return json.dumps(value, sort_keys=True, ensure_ascii=False)
