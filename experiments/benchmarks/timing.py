"""Interleaved timing. Subjects take turns, so that a noisy machine slows them all alike."""

import time
from collections.abc import Callable, Mapping

import numpy as np

from her.base.arrays import Array

Subject = Callable[[], object]


def interleave(
    subjects: Mapping[str, Subject], rounds: int, *, warm_up: bool = True
) -> dict[str, Array]:
    """The seconds of each subject in each round, after one round to warm up."""
    seconds: dict[str, list[float]] = {name: [] for name in subjects}
    for _ in range(rounds + warm_up):
        for name, subject in subjects.items():
            start = time.perf_counter()
            subject()
            seconds[name].append(time.perf_counter() - start)
    return {name: np.array(values[warm_up:]) for name, values in seconds.items()}


def heading(text: str) -> None:
    print(f"\n{text}", flush=True)


def report(name: str, values: Array, unit: str = "x") -> None:
    low, median, high = np.percentile(values, [25, 50, 75])
    digits = 2 if unit == "x" else 0
    spread = f"{low:.{digits}f} to {high:.{digits}f}"
    print(f"  {name:<58} {median:7.{digits}f} {unit:<2} ({spread})", flush=True)
