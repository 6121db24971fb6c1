"""Whole commands, from launch to exit."""

import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks import release, subjects
from benchmarks.timing import Subject, heading, interleave, report

_LAUNCHES_PER_ROUND = 1 / 5  # a first run takes a minute or more
_TWO_RANKS = ["mpirun", "-np", "2"]


def first_run(rounds: int) -> None:
    heading("The README's first run on 2 ranks, from launch to exit")
    _compare(_TWO_RANKS, ["--preset=fast"], max(1, round(rounds * _LAUNCHES_PER_ROUND)))


def start_up(rounds: int) -> None:
    heading("The same in one process, with one update and one test episode")
    flags = ["--preset=fast", "--total-steps=1", "--n-batches=1", "--n-test-rollouts=1"]
    _compare([], flags, rounds)


def tuned_on_two_ranks(rounds: int) -> None:
    heading("The first 5,000 steps of the tuned preset on 2 ranks, without evaluation")
    flags = ["--preset=tuned", "--total-steps=5000", "--n-test-rollouts=0"]
    _compare(_TWO_RANKS, flags, max(1, round(rounds / 2)))


def _compare(launcher: list[str], flags: list[str], rounds: int) -> None:
    def launch(code: Path, *more: str) -> Subject:
        command = [*launcher, sys.executable, "-P", "-m", "her", "train"]
        command += [f"--env-name={subjects.TASK}", f"--save-dir={runs}", *flags, *more]
        variables = release.importing_from(code)
        return lambda: subprocess.run(command, env=variables, capture_output=True, check=True)

    with release.checkout() as old, tempfile.TemporaryDirectory() as runs:
        for code in (old, release.ROOT):
            launch(code, "--total-steps=1")()  # compiles the modules
        timed = {release.COMMIT: launch(old), "her": launch(release.ROOT)}
        seconds = interleave(timed, rounds, warm_up=False)
    for name, values in seconds.items():
        report(name, 1e3 * values, "ms")
    report(f"speed against {release.COMMIT}", seconds[release.COMMIT] / seconds["her"])
