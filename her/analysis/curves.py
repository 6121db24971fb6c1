"""Seeds of one setting as one curve, with its uncertainty."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from her.base.arrays import Array

_MOST_POINTS = 2000  # runs that test at different steps would each add their own


class MeanCurve(NamedTuple):
    x: Array
    mean: Array
    half_width: Array  # of the 95% t interval of the mean; NaN for a single run


def mean_curve(runs: pd.DataFrame, x: str, y: str) -> MeanCurve:
    """The mean over runs, wherever all of them have data. Between epochs, runs are interpolated."""
    ordered = runs.sort_values(x, kind="stable")
    logs = [log.to_numpy(float).T for _, log in ordered[[x, y]].groupby(ordered["run"].to_numpy())]
    first, last = max(xs[0] for xs, _ in logs), min(xs[-1] for xs, _ in logs)
    grid = np.unique(runs[x][runs[x].between(first, last)])
    if len(grid) > max(_MOST_POINTS, *(len(xs) for xs, _ in logs)):
        grid = np.linspace(first, last, _MOST_POINTS)
    values = np.array([np.interp(grid, xs, ys) for xs, ys in logs])
    return MeanCurve(grid, values.mean(axis=0), t_half_width(values))


def t_half_width(values: Array) -> Array:
    """Half of the 95% t interval of the mean over the first axis."""
    count = len(values)
    if count < 2:
        return np.full(values.shape[1:], np.nan)
    width: Array = stats.t.ppf(0.975, count - 1) * values.std(axis=0, ddof=1) / np.sqrt(count)
    return width
