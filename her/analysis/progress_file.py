"""Reads progress.csv, as her wrote it or as a spreadsheet saved it again."""

from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd

from her.base.errors import InputError
from her.base.tables import as_numbers, is_meant_as_number, read_table, require
from her.store.log import is_own_column

_COUNTS = ["epoch", "env_steps", "episodes", "updates"]
_REQUIRED = [*_COUNTS, "success_rate", "wall_time"]
_SHARES = ["success_rate", "success_any", "train_success_rate", "goal_moved_rate"]


def read_progress(path: Path) -> pd.DataFrame:
    """The log, in order of epochs. Where a number could be read in two ways, this raises."""
    cells = read_table(path, "env_steps")
    if cells is None:
        raise InputError(f"{path} is no log of her's: it has no column env_steps.")
    if missing := [name for name in _REQUIRED if name not in cells]:
        raise InputError(f"{path} needs one column {missing[0]}, and has none.")
    numeric = [name for name in cells if name in _REQUIRED or _holds_numbers(cells[name])]
    own = list(filter(is_own_column, numeric))
    try:
        log = as_numbers(path, cells[own], own, _COUNTS)
        shares = log.filter(_SHARES)
        require(path, cells, np.isfinite(log[_REQUIRED]), "is not a plain number")
        require(path, cells, ~((shares < 0) | (shares > 1)), "is not between 0 and 1")
        require(path, cells, log[_COUNTS] % 1 == 0, "is not a whole number")
    except InputError as error:
        raise InputError(f"{error} Save it with plain numbers.") from error
    if len(doubled := log["epoch"][log["epoch"].duplicated()]):
        raise InputError(f"{path} has epoch {doubled.iloc[0]:.0f} twice: line {doubled.index[0]}.")
    log[_COUNTS] = log[_COUNTS].astype(int)
    for name in (name for name in numeric if name not in own):
        with suppress(InputError):  # a plugin's numbers, or else someone's notes
            log[name] = as_numbers(path, cells[[*own, name]], [name])[name]
    texts = cells.drop(columns=log.columns).astype(str)
    return log.join(texts)[cells.columns].sort_values("epoch", ignore_index=True)


def _holds_numbers(cells: pd.Series) -> bool:
    """Not the hash, nor a column of remarks that someone has added. An empty one does."""
    filled = [cell for cell in cells.to_numpy() if cell]
    return not filled or sum(map(is_meant_as_number, filled)) > len(filled) / 2
