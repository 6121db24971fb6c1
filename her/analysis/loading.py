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
from her.store.folder import CONDITION, MANIFEST, PROGRESS, QUICK, STAGES, holds_run
from her.store.log import is_metric
from her.store.manifest import read_manifest
from her.store.sources import sources_in

_COUNTS = ["epoch", "env_steps", "episodes", "updates"]
FRACTIONS = r"^(train_|start_)?success_(rate|any)$|^goal_(moved|unreached)_rate$"


def load_runs(paths: PathLike | Iterable[PathLike]) -> pd.DataFrame:
    """Read logs into one table, with a row for each epoch of each run.

    Its columns are `run` (the folder), `condition`, the metrics and the settings.
    A path is a run folder, or a folder with run folders anywhere below it.
    """
    given = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    folders = {}  # The key is the real path, so that a run that is named twice is read once.
    for path in given:
        for folder in _find(user_path(path)):
            folders[folder.resolve()] = folder
    tables = {folder: _load(folder) for folder in folders.values()}
    if all(table.empty for table in tables.values()):
        raise InputError(f"No run has finished an epoch in: {', '.join(map(str, given))}")
    for folder in folders.values():
        if tables[folder].empty:
            warnings.warn(f"{folder} has finished no epoch, so it has no rows.", stacklevel=2)
            del tables[folder]
    table = pd.concat(tables.values(), ignore_index=True)
    _name_conditions_by_settings(table)
    return table


def read_progress(folder: Path) -> pd.DataFrame:
    """A run's log in order of epochs, as her wrote it or as a spreadsheet saved it again."""
    path = folder / PROGRESS
    if not path.exists():
        return pd.DataFrame()
    cells = read_log(path).rename(columns=column_key)
    metrics = _checked_metrics(path, cells)
    log = cells.assign(**metrics)
    # Any other column holds a plugin's numbers, or else someone's remarks, which stay text.
    for name in cells.columns.difference([*metrics, "replica_hash"]):
        with suppress(InputError):
            log[name] = as_numbers(path, cells[["wall_time", name]])[name]
    log = log.astype(dict.fromkeys(_COUNTS, int))
    return log.sort_values("epoch", ignore_index=True)


def condition_in(folder: Path) -> str:
    """The folder of a study's condition has its name, unless a file in it says otherwise."""
    file = folder / CONDITION
    return read_text(file).removesuffix("\n") if file.is_file() else folder.name


def _checked_metrics(path: Path, cells: pd.DataFrame) -> pd.DataFrame:
    """The columns that her itself logs, as numbers."""
    for name in (*_COUNTS, "wall_time"):
        if name not in cells:
            raise InputError(f"{path} has no column {name}.")
    names = [name for name in cells if is_metric(name)]
    metrics = as_numbers(path, cells[names], _COUNTS)
    require(path, cells, metrics[["wall_time"]].notna(), "is empty")
    require(path, cells, metrics[_COUNTS] % 1 == 0, "is not a whole number")
    require(path, cells, ~metrics[["epoch"]].apply(pd.Series.duplicated), "is there twice")
    fractions = metrics.filter(regex=FRACTIONS).fillna(0)
    require(path, cells, (fractions >= 0) & (fractions <= 1), "is not between 0 and 1")
    return metrics


def _name_conditions_by_settings(table: pd.DataFrame) -> None:
    """A run from no study is named by what sets it apart from the others on its task."""
    unnamed = table[table["condition"] == ""]
    for _, same_task in unnamed.groupby("env_name"):
        for label, rows in described(same_task).items():
            table.loc[rows.index, "condition"] = label


def _find(path: Path) -> list[Path]:
    """The run folders at or below the path. Runs of --quick count only if there are no others."""
    if path.name in (PROGRESS, MANIFEST) and path.is_file():
        path = path.parent
    if holds_run(path):
        return [path]
    # A log with no settings beside it counts, so that it is reported and not silently left out.
    files = [*path.rglob(MANIFEST), *path.rglob(PROGRESS)]
    folders = sorted({file.parent for file in files})
    # A run's log has the rows of its earlier stages already.
    folders = [each for each in folders if not _is_a_stage_of_one(each, folders)]
    if not folders:
        raise InputError(f"There is no run in {path}, or below it: no {MANIFEST} was found.")
    full_runs = [folder for folder in folders if QUICK not in folder.relative_to(path).parts]
    return full_runs or folders


def _is_a_stage_of_one(folder: Path, runs: list[Path]) -> bool:
    return folder.parent.name == STAGES and folder.parent.parent in runs


def _load(folder: Path) -> pd.DataFrame:
    """A run's log, with its names and its settings repeated in every row."""
    config, facts = read_manifest(folder)
    real_folder = folder.resolve()
    is_of_a_study = re.fullmatch(r"seed\d+", real_folder.name)
    condition = condition_in(real_folder.parent) if is_of_a_study else ""
    names = pd.DataFrame([{"run": str(folder), "condition": condition}])

    values = {**vars(config), "ranks": facts.get("ranks"), "sources": sources_in(facts)}
    for name, value in values.items():
        if isinstance(value, dict):  # pandas can group by text, but not by a dict.
            values[name] = json.dumps(value, sort_keys=True, ensure_ascii=False)
    settings = pd.DataFrame([values])

    # A table that was saved from here has these columns already.
    log = read_progress(folder).drop(columns=[*names, *settings], errors="ignore")
    return names.join(log, how="cross").join(settings, how="cross")
