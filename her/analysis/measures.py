"""Numbers that sum up one run's log."""

import math

import numpy as np
import pandas as pd


def first_success(log: pd.DataFrame, level: float, column: str) -> float:
    """The column at the first epoch that reaches the level, or infinity if none does."""
    return float(min(log[column][log["success_rate"] >= level], default=math.inf))


def area(log: pd.DataFrame, x: str, first: float, last: float) -> float:
    """The area under the success curve over the width of the range, so from 0 to 1."""
    if first > last:
        return math.nan
    grid = np.unique([first, *log[x][log[x].between(first, last)], last])
    values = np.interp(grid, log[x], log["success_rate"])
    return float(np.trapezoid(values, grid) / (last - first) if first < last else values[0])
