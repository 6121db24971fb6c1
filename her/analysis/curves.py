"""Seeds of one setting as one curve, with its band."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from her.base.arrays import Array

_MOST_POINTS = 2000  # runs that evaluate at different steps would each add their own


class MeanCurve(NamedTuple):
    x: Array
    mean: Array
    low: Array
    high: Array


def curves_of(runs: pd.DataFrame, x: str, y: str, smooth: int = 1) -> list[Array]:
    """For each run, its x and y as two columns. y is a mean over `smooth` neighbouring epochs."""
    ordered = runs.sort_values(x, kind="stable")
    logs = (log.to_numpy(float) for _, log in ordered[[x, y]].groupby(ordered["run"].to_numpy()))
    return [np.column_stack([log[:, 0], _smoothed(log[:, 1], smooth)]) for log in logs]


def mean_curve(curves: list[Array], band: str) -> MeanCurve:
    """The mean over runs, wherever all of them have data. Between epochs, runs are interpolated.

    Neither band can leave the range of the runs, and so that of a success rate.
    """
    first, last = max(one[0, 0] for one in curves), min(one[-1, 0] for one in curves)
    grid = np.unique(np.concatenate([one[:, 0] for one in curves]))
    grid = grid[(first <= grid) & (grid <= last)]
    if len(grid) > max(_MOST_POINTS, *map(len, curves)):
        grid = np.linspace(first, last, _MOST_POINTS)
    values = np.array([np.interp(grid, *one.T) for one in curves])
    mean = values.mean(axis=0)
    if band == "range":
        return MeanCurve(grid, mean, values.min(axis=0), values.max(axis=0))
    error = values.std(axis=0) / np.sqrt(max(len(values) - 1, 1))
    return MeanCurve(grid, mean, mean - error, mean + error)


def _smoothed(values: Array, window: int) -> Array:
    smoothed: Array = pd.Series(values).rolling(window, 1, center=True).mean().to_numpy()
    return values if window == 1 else smoothed
