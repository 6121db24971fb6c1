"""Finds and stops the processes of a study's runs, which a launcher may not do for us.

As a program, it outlives a study that is killed, and stops what the study left running.
"""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil

# -P keeps the working directory from shadowing a library, as it is for the `her` command.
TRAIN = [sys.executable, "-P", "-m", "her", "train"]
MARK = "HER_STUDY_RUN"  # in the environment of a run's processes: "<job>/<run>/"
SECONDS_BETWEEN_SIGNALS = 1.0
_SECONDS_TO_LAUNCH = 20
_SECONDS_TO_SAVE = 600


def ask_to_stop(mark: str) -> bool:
    """Signal the ranks whose mark starts so. False if they and their launchers have all ended.

    Ask until then: a rank ignores the signal as it starts. Intel MPI's mpirun forwards none.
    """
    runs: dict[str, list[psutil.Process]] = {}
    for run, process in _marked(mark):
        runs.setdefault(run, []).append(process)
    for processes in runs.values():
        ranks = [one for one in processes if one.info["cmdline"][1:5] == TRAIN[1:]]
        for process in ranks or processes:
            with suppress(psutil.Error):
                # A launcher that has no ranks here by now has them on other hosts.
                if ranks or time.time() > process.create_time() + _SECONDS_TO_LAUNCH:
                    process.send_signal(signal.SIGUSR1)
    return bool(runs)


def kill(mark: str) -> None:
    for _, process in _marked(mark):
        with suppress(psutil.Error):
            process.kill()


@contextmanager
def watched() -> Iterator[str]:
    """The start of a mark. Runs that have it are stopped when the block or this process ends."""
    mark = f"{os.getpid()}-{time.time_ns()}/"
    # Leaving the block closes its input, as our death would, and waits for it.
    with subprocess.Popen(
        [sys.executable, "-P", "-m", __name__, mark],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ):
        try:
            yield mark
        except KeyboardInterrupt:  # the second, which does not wait for checkpoints
            kill(mark)
            raise


def _marked(mark: str) -> Iterator[tuple[str, psutil.Process]]:
    for process in psutil.process_iter(["cmdline"]):
        with suppress(psutil.Error):
            is_train = " ".join(TRAIN[1:]) in " ".join(process.info["cmdline"] or [])
            if is_train and (run := process.environ().get(MARK, "")).startswith(mark):
                yield run, process


def _stop_when_input_ends(mark: str) -> None:
    sys.stdin.read()
    deadline = time.monotonic() + _SECONDS_TO_SAVE
    while ask_to_stop(mark) and time.monotonic() < deadline:
        time.sleep(SECONDS_BETWEEN_SIGNALS)
    kill(mark)


if __name__ == "__main__":
    _stop_when_input_ends(sys.argv[1])
