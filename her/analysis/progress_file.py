"""Reads progress.csv, as her wrote it or as a spreadsheet saved it again."""

from contextlib import suppress
from pathlib import Path

import pandas as pd

from her.base.errors import InputError
from her.base.tables import Columns, as_numbers, column_key, number, read_log, require
from her.store.log import is_metric

_COUNTS = ["epoch", "env_steps", "episodes", "updates"]
_FRACTIONS = ["success_rate", "success_any", "train_success_rate", "goal_moved_rate"]


def read_progress(path: Path) -> pd.DataFrame:
    """The log, in order of epochs. A number that could be read in two ways is an error."""
    columns = {column_key(name): cells for name, cells in read_log(path).items()}
    if missing := [name for name in (*_COUNTS, "wall_time") if name not in columns]:
        raise InputError(f"{path} has no column {missing[0]}.")

    def only(*names: str) -> Columns:
        return {name: columns[name] for name in names if name in columns}

    own = only(*(name for name in columns if is_metric(name)))
    log = pd.DataFrame(columns).map(str.strip)
    log[list(own)] = as_numbers(path, own, _COUNTS)
    require(path, only(*_COUNTS, "wall_time"), bool, "is empty")
    require(path, only(*_COUNTS), lambda cell: (number(cell) or 0) % 1 == 0, "is no whole number")
    require(path, only(*_FRACTIONS), _is_fraction, "is not between 0 and 1")
    if len(doubled := log["epoch"][log["epoch"].duplicated()]):
        raise InputError(f"{path} has epoch {doubled.iloc[0]:.0f} twice: line {doubled.index[0]}.")
    for name in columns.keys() - own.keys() - {"replica_hash"}:
        with suppress(InputError):  # it holds a plugin's numbers, or else someone's remarks
            log[name] = as_numbers(path, only("wall_time", name))[:, 1]
    return log.astype(dict.fromkeys(_COUNTS, int)).sort_values("epoch", ignore_index=True)


def _is_fraction(cell: str) -> bool:
    return 0 <= (number(cell) or 0) <= 1
