"""Where the logs of a race lie, and what is read from them."""

import math
import re
from pathlib import Path

import pandas as pd

LEVEL = 0.9
SEEDS = (51, 52, 53)
TIMES_HERS = 15  # the time that a peer gets


def log_path(folder: Path, task: str, learner: str, seed: int) -> Path:
    return folder / task / f"{re.sub(r'[^A-Za-z0-9]+', '-', learner)}-seed{seed}.csv"


def seconds_to_level(log: pd.DataFrame) -> float:
    """At the middle of the first three evaluations in a row whose mean reaches the level."""
    means = log["success_rate"].rolling(3, center=True).mean().round(6)
    return float(min(log.loc[means >= LEVEL, "cpu_seconds"], default=math.inf))
