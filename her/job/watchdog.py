"""Prints the stack of a job that makes no progress. It ends nothing: a call may only be slow."""

import faulthandler
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from her.base.errors import notice

PATIENCE_SECONDS = 600.0
# The patience grows, so that a run with long cycles or evaluations gets only one stack.
_TIMES_THE_LONGEST_WAIT = 3
_STDERR = 2  # In a notebook, sys.stderr has no descriptor.


@contextmanager
def watchdog() -> Iterator[Callable[[], None]]:
    """Yield a function to call after each cycle. The timer also fires while C code has the GIL."""
    patience = PATIENCE_SECONDS
    last_progress = time.monotonic()

    def note_progress() -> None:
        nonlocal patience, last_progress
        now = time.monotonic()
        waited = now - last_progress
        last_progress = now
        if waited > patience:
            notice(
                f"A stack was printed, as no cycle ended for {waited:.0f} s. Training continues."
            )
        patience = max(patience, _TIMES_THE_LONGEST_WAIT * waited)
        faulthandler.dump_traceback_later(patience, file=_STDERR)

    note_progress()
    try:
        yield note_progress
    finally:
        faulthandler.cancel_dump_traceback_later()
