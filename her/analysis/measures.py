"""Numbers that sum up one run's log."""

import math
from typing import Any

import numpy as np
import pandas as pd


def first_success(log: pd.DataFrame, level: float, column: str) -> float:
    """The column at the first epoch that reaches the level, or infinity if none does."""
    is_solved = log["success_rate"] >= level
    return float(min(log[column][is_solved], default=math.inf))


def value_at(log: pd.DataFrame, x: str, y: str, places: Any) -> Any:
    """The curve is straight between rows. Of several rows at one `x`, the last counts.

    A batch of environments takes its steps long before their updates, and only the last of those
    rows shows what was learnt from them.
    """
    last = log.drop_duplicates(x, keep="last")
    return np.interp(places, last[x], last[y])


def area(log: pd.DataFrame, x: str, first: float, last: float) -> float:
    """The area under the success curve over the width of the range, so from 0 to 1."""
    if first > last:
        return math.nan
    inside = log[x][log[x].between(first, last)]
    grid = np.unique([first, *inside, last])
    values = value_at(log, x, "success_rate", grid)
    if first < last:
        return float(np.trapezoid(values, grid) / (last - first))
    return float(values[0])
