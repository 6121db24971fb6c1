"""Seeds of one setting as one curve, with its uncertainty."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from her.base.arrays import Array
from her.config.settings import FIELDS, experiment_of

_MOST_SETTINGS_IN_A_LABEL = 3


class MeanCurve(NamedTuple):
    x: Array
    mean: Array
    half_width: Array  # of the 95% t interval of the mean; NaN for a single run


def conditions(table: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    """The runs that differ only in their seed, each group with a label that sets it apart."""
    settings = [name for name in experiment_of(FIELDS) if name != "seed"]
    varying = [name for name in settings if table[name].nunique(dropna=False) > 1]
    if not varying:
        yield "", table
        return
    groups = [group for _, group in table.groupby(varying, dropna=False)]
    labels = [", ".join(f"{name}={group[name].iloc[0]}" for name in varying) for group in groups]
    folders = [_common_folder(group) for group in groups]
    if len(varying) > _MOST_SETTINGS_IN_A_LABEL and len(set(folders)) == len(groups):
        labels = folders
    yield from zip(labels, groups, strict=True)


def mean_curve(runs: pd.DataFrame, x: str, y: str) -> MeanCurve:
    """The mean over runs, wherever all of them have data. Between epochs, runs are interpolated."""
    logs = [log for _, log in runs.groupby("run")]
    first, last = max(log[x].min() for log in logs), min(log[x].max() for log in logs)
    grid = np.unique(runs[x][runs[x].between(first, last)])
    values = np.array([np.interp(grid, log[x], log[y]) for log in logs])
    return MeanCurve(grid, values.mean(axis=0), t_half_width(values))


def t_half_width(values: Array) -> Array:
    """Half of the 95% t interval of the mean over the first axis."""
    count = len(values)
    if count < 2:
        return np.full(values.shape[1:], np.nan)
    width: Array = stats.t.ppf(0.975, count - 1) * values.std(axis=0, ddof=1) / np.sqrt(count)
    return width


def _common_folder(runs: pd.DataFrame) -> str:
    return Path(os.path.commonpath([Path(run).absolute() for run in runs["run"].unique()])).name
