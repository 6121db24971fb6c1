"""Stops the processes of a study's runs, which a launcher may not do for us.

It runs as a program of its own, so that it does so even if the study is killed.
"""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import psutil

# -P keeps the working directory from shadowing a library, as it is for the `her` command.
TRAIN = [sys.executable, "-P", "-m", "her", "train"]
MARK = "HER_STUDY_RUN"  # This environment variable of a run's processes holds "<job>/<run>/".
_SECONDS_TO_LAUNCH = 20


@contextmanager
def watched() -> Iterator[tuple[str, Callable[[], None]]]:
    """Yield this job's mark, and a function that asks the runs which have it to save and stop.

    The function closes the watcher's input, as the end of the block or of this process does too.
    """
    mark = f"{os.getpid()}-{time.time_ns()}/"
    command = [sys.executable, "-P", "-m", __name__, mark]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, start_new_session=True
    ) as watcher:
        assert watcher.stdin
        try:
            yield mark, watcher.stdin.close
        except KeyboardInterrupt:  # Only a second Ctrl-C raises, and it waits for no checkpoint.
            kill(mark)
            raise


def kill(mark: str) -> None:
    for process in _marked(mark):
        with suppress(psutil.Error):
            process.kill()


def _marked(mark: str) -> Iterator[psutil.Process]:
    """The ranks and the launchers whose mark starts with `mark`."""
    for process in psutil.process_iter(["cmdline"]):
        with suppress(psutil.Error):
            command = " ".join(process.info["cmdline"] or [])
            is_train = " ".join(TRAIN[1:]) in command
            if is_train and process.environ().get(MARK, "").startswith(mark):
                yield process


def _ask_until_all_have_stopped(mark: str) -> None:
    """A rank ignores the signal as it starts, and Intel MPI's mpirun forwards none."""
    while True:
        processes = list(_marked(mark))
        if not processes:
            return
        for process in processes:
            with suppress(psutil.Error):
                is_rank = process.info["cmdline"][1:5] == TRAIN[1:]
                # Only a launcher can reach the ranks on other hosts, once they are running.
                if is_rank or time.time() > process.create_time() + _SECONDS_TO_LAUNCH:
                    process.send_signal(signal.SIGUSR1)
        time.sleep(1)


if __name__ == "__main__":
    sys.stdin.read()
    _ask_until_all_have_stopped(sys.argv[1])
