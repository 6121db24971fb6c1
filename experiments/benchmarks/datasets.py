"""The time and the memory that loading a dataset takes, beyond those of a tiny one."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks import release
from benchmarks.timing import heading, report

_LAUNCHES_PER_ROUND = 1 / 5
_KIB = 1024
# For each, the steps of an episode, and the sizes of an observation and of an action.
_SHAPES = {"long episodes": (1000, 28, 5), "short episodes": (50, 25, 4), "a maze": (1000, 2, 2)}
_CASES = [*((name, 1) for name in _SHAPES), ("long episodes", 10)]


def measure(rounds: int) -> None:
    heading("Loading a dataset of flat arrays in float32, with no task")
    for name, millions in _CASES:
        with tempfile.TemporaryDirectory() as scratch:
            horizon, *sizes = _SHAPES[name]
            tiny = _dataset(Path(scratch, "tiny.npz"), 4 * horizon, horizon, *sizes)
            large = _dataset(Path(scratch, "large.npz"), millions * 10**6, horizon, *sizes)
            launches = range(max(1, round(rounds * _LAUNCHES_PER_ROUND)))
            seconds, peak = np.transpose([_cost_of(large) - _cost_of(tiny) for _ in launches])
            report(f"{name}, {millions} million steps: time", 1e3 * seconds, "ms")
            report(f"{name}, {millions} million steps: memory", peak / large.stat().st_size)


def _dataset(path: Path, steps: int, horizon: int, observation: int, action: int) -> Path:
    """Random numbers. A process of its own writes them, since a child inherits our peak."""
    code = (
        "import numpy as np; random = np.random.default_rng(0).random; "
        f"np.savez({str(path)!r}, observations=random(({steps}, {observation}), 'f4'), "
        f"actions=random(({steps}, {action}), 'f4'), "
        f"terminals=np.arange({steps}) % {horizon} == {horizon - 1})"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
    return path


def _cost_of(dataset: Path) -> np.ndarray:
    """The seconds and the peak bytes of a run that makes one update and saves."""
    flags = ["--preset=tuned", "--total-updates=1", "--n-batches=1", "--waypoints=0"]
    flags += ["--goal-entries", "0", "1", "--goal-tolerance=0.05", f"--dataset={dataset}"]
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-P", "-m", "her", "train", *flags, f"--save-dir={folder}"]
        variables = release.importing_from(release.ROOT)
        started = time.monotonic()
        process = subprocess.Popen(command, env=variables, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.monotonic() - started
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return np.array([seconds, usage.ru_maxrss * _KIB])
