"""Numbers that sum up one run's log, and their intervals over seeds."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from her.analysis.curves import t_half_width
from her.base.arrays import Array


class Interval(NamedTuple):
    """A mean and its 95% t interval. One value has no interval, and none has no mean: NaN."""

    mean: float
    low: float
    high: float

    @classmethod
    def of(cls, values: Array) -> "Interval":
        mean = float(np.mean(values)) if len(values) else math.nan
        half_width = float(t_half_width(np.asarray(values, float)))
        return cls(mean, mean - half_width, mean + half_width)

    def verdict(self, margin: float) -> str:
        """What a difference with this interval shows. Not finding one does not show equality."""
        if -margin < self.low and self.high < margin:
            return "no difference"
        return "higher" if self.low > 0 else "lower" if self.high < 0 else "not decided"


def first_success(log: pd.DataFrame, level: float, column: str) -> float:
    """The column at the first epoch that reaches the level, or infinity if none does."""
    return float(min(log[column][log["success_rate"] >= level], default=math.inf))


def common_range(logs: Iterable[pd.DataFrame], x: str) -> tuple[float, float]:
    """From the latest first test to the earliest last one."""
    ends = np.array([(log[x].min(), log[x].max()) for log in logs])
    return float(ends[:, 0].max()), float(ends[:, 1].min())


def area(log: pd.DataFrame, x: str, first: float, last: float) -> float:
    """The area under the success curve over the width of the range, so from 0 to 1."""
    if first > last:
        return math.nan
    grid = np.unique([first, *log[x][log[x].between(first, last)], last])
    values = np.interp(grid, log[x], log["success_rate"])
    return float(np.trapezoid(values, grid) / (last - first) if first < last else values[0])
