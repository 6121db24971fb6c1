"""Run folders as one table."""

import json
import os
import re
import warnings
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import pandas as pd

from her.analysis.labels import described
from her.base.errors import InputError
from her.base.files import PathLike, read_text, user_path
from her.base.tables import as_numbers, column_key, read_log, require
from her.store.folder import CONDITION, MANIFEST, PROGRESS, QUICK, holds_run
from her.store.log import is_metric
from her.store.manifest import read_manifest
from her.store.sources import sources_in

_COUNTS = ["epoch", "env_steps", "episodes", "updates"]
FRACTIONS = r"^(train_)?success_(rate|any)$|^goal_(moved|unreached)_rate$"


def load_runs(paths: PathLike | Iterable[PathLike]) -> pd.DataFrame:
    """Read logs into one table, with a row for each epoch of each run.

    Its columns are `run` (the folder), `condition`, the metrics and the settings.
    A path is a run folder, or a folder with run folders anywhere below it.
    """
    given = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    folders = {folder.resolve(): folder for path in given for folder in _find(user_path(path))}
    tables = {folder: _load(folder) for folder in folders.values()}
    if all(table.empty for table in tables.values()):
        raise InputError(f"No run has finished an epoch in: {', '.join(map(str, given))}")
    for folder in [folder for folder in tables if tables[folder].empty]:
        warnings.warn(f"{folder} has finished no epoch, so it has no rows.", stacklevel=2)
        del tables[folder]
    table = pd.concat(tables.values(), ignore_index=True)
    for _, unnamed in table[table["condition"] == ""].groupby("env_name"):
        for label, rows in described(unnamed).items():
            table.loc[rows.index, "condition"] = label
    return table


def read_progress(folder: Path) -> pd.DataFrame:
    """A run's log in order of epochs, as her wrote it or as a spreadsheet saved it again."""
    if not (path := folder / PROGRESS).exists():
        return pd.DataFrame()
    cells = read_log(path).rename(columns=column_key)
    if missing := [name for name in (*_COUNTS, "wall_time") if name not in cells]:
        raise InputError(f"{path} has no column {missing[0]}.")
    own = as_numbers(path, cells[list(filter(is_metric, cells))], _COUNTS)
    require(path, cells, own[["wall_time"]].notna(), "is empty")
    require(path, cells, own[_COUNTS] % 1 == 0, "is not a whole number")
    require(path, cells, ~own[["epoch"]].apply(pd.Series.duplicated), "is there twice")
    fractions = own.filter(regex=FRACTIONS).fillna(0)
    require(path, cells, (fractions >= 0) & (fractions <= 1), "is not between 0 and 1")
    log = cells.assign(**own)
    for name in cells.columns.difference([*own, "replica_hash"]):
        with suppress(InputError):  # it holds a plugin's numbers, or else someone's remarks
            log[name] = as_numbers(path, cells[["wall_time", name]])[name]
    return log.astype(dict.fromkeys(_COUNTS, int)).sort_values("epoch", ignore_index=True)


def condition_in(folder: Path) -> str:
    """The folder of a study's condition has its name, unless a file in it says otherwise."""
    file = folder / CONDITION
    return read_text(file).removesuffix("\n") if file.is_file() else folder.name


def _find(path: Path) -> list[Path]:
    if path.name in (PROGRESS, MANIFEST) and path.is_file():
        path = path.parent
    if holds_run(path):
        return [path]
    # A log with no settings beside it counts, so that it is reported and not silently left out.
    found = sorted({file.parent for name in (MANIFEST, PROGRESS) for file in path.rglob(name)})
    if not found:
        raise InputError(f"There is no run in {path}, or below it: no {MANIFEST} was found.")
    return [one for one in found if QUICK not in one.relative_to(path).parts] or found


def _load(folder: Path) -> pd.DataFrame:
    config, facts = read_manifest(folder)
    real = folder.resolve()
    condition = condition_in(real.parent) if re.fullmatch(r"seed\d+", real.name) else ""
    about = {**vars(config), "ranks": facts.get("ranks"), "sources": sources_in(facts)}
    for name in [name for name in about if isinstance(about[name], dict)]:
        about[name] = json.dumps(about[name], sort_keys=True, ensure_ascii=False)  # to group by
    names, settings = map(pd.DataFrame, ([{"run": str(folder), "condition": condition}], [about]))
    # A table that was saved from here has these columns already.
    log = read_progress(folder).drop(columns=[*names, *settings], errors="ignore")
    return names.join(log, how="cross").join(settings, how="cross")
