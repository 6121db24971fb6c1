"""The process that watches one rank from outside, as no thread can while C code holds the GIL.

It runs as a script and imports none of her. Its input is the number of each signal that the rank
gets, as a byte, and `<deadline>` for each sign of life.
"""

import contextlib
import math
import os
import re
import select
import signal
import sys
import time

SHOW_STACK, GIVE_UP = signal.SIGURG, signal.SIGVTALRM
TICK_SECONDS = 0.25
_TIMES_THE_LONGEST = 3
_SECONDS_TO_GIVE_UP = 3
_STOP_SIGNALS = {signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGHUP}


def watch(rank: int, name: str, patience: float, launchers: list[int]) -> None:
    """`rank` and `launchers` are process ids."""
    deadline, is_signalled = math.inf, False
    silence, is_reported, kill_at = 0.0, False, math.inf
    while os.getppid() == rank:
        if not is_signalled and any(map(_has_ended, launchers)):
            os.kill(rank, signal.SIGTERM)
        if select.select([sys.stdin], [], [], TICK_SECONDS)[0]:
            news = os.read(sys.stdin.fileno(), 2**16)
            if not news:
                return
            is_signalled |= not _STOP_SIGNALS.isdisjoint(news)
            if deadlines := re.findall(rb"<(.+?)>", news):
                deadline = float(deadlines[-1])
                patience = max(patience, _TIMES_THE_LONGEST * silence)
                silence, is_reported, kill_at = 0.0, False, math.inf
            continue

        silence += TICK_SECONDS  # and not the clock, which runs on while a job is suspended
        if silence < patience:
            continue
        if not is_reported:
            is_reported = True
            _say(
                f"warning: {name} (process {rank}) seems stuck: a call has not returned for "
                f"{silence:.0f} s. Ctrl-C or SIGTERM ends the job. The last stack shows where:"
            )
            os.kill(rank, SHOW_STACK)
        elif silence >= kill_at:
            _say(f"{name} failed: it is stuck, and is killed. The last checkpoint stays.")
            os.kill(rank, signal.SIGKILL)
            return
        elif kill_at == math.inf and (is_signalled or time.monotonic() > deadline):
            kill_at = silence + _SECONDS_TO_GIVE_UP
            os.kill(rank, GIVE_UP)


def _has_ended(process: int) -> bool:
    import psutil  # a lone process has no launcher, and is spared the import

    try:
        return bool(psutil.Process(process).status() == psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return True


def _say(text: str) -> None:
    with contextlib.suppress(OSError):  # nobody reads it any more
        os.write(sys.stderr.fileno(), f"{text}\n".encode())


if __name__ == "__main__":
    watch(int(sys.argv[1]), sys.argv[2], float(sys.argv[3]), [int(one) for one in sys.argv[4:]])
