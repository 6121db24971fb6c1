"""Keeps a job from hanging or drifting: ranks fail together, stop together and stay equal."""

import ctypes
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from types import FrameType

from mpi_utils.launcher import OUTPUT_FLUSH_SECONDS
from mpi_utils.world import World

FAILURE_STATUS = 1
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1)


class ReplicaMismatchError(RuntimeError):
    """Some rank's copy of the shared state differs from rank 0's."""


@contextmanager
def abort_on_failure(world: World) -> Iterator[None]:
    """End the whole job if this rank raises, unless all ranks agreed to. One process raises."""
    try:
        yield
    except BaseException as error:
        if world.size == 1 or getattr(error, "raised_on_all_ranks", False):
            raise
        try:
            cause = f"rank {world.rank} of {world.size} failed: {type(error).__name__}: {error}"
            sys.stderr.write(f"{traceback.format_exc()}{cause}\n")
            sys.stderr.flush()
            time.sleep(OUTPUT_FLUSH_SECONDS)
        finally:
            world.abort(getattr(error, "exit_status", FAILURE_STATUS))
        raise


@contextmanager
def agree_on(kind: type[Exception], world: World) -> Iterator[None]:
    """If any rank raises `kind` in this block, all do. The block must hold no collective."""
    caught = None
    try:
        yield
    except kind as error:
        caught = error
    messages = world.gather(None if caught is None else str(caught))
    for rank, message in enumerate(messages):
        if message is None:
            continue
        if rank > 0:
            message = f"on rank {rank}: {message}"
        shared = caught or kind(message)
        shared.raised_on_all_ranks = True  # type: ignore[attr-defined]
        raise shared


def check_replicas(world: World, digest: str) -> None:
    """Fail on rank 0, naming the ranks whose digest is not its own."""
    digests = world.gather(digest)
    strays = [f"rank {rank} has {other}" for rank, other in enumerate(digests) if other != digest]
    if strays and world.is_root:
        raise ReplicaMismatchError(
            f"replicas differ: rank 0 has {digest}, but {', '.join(strays)}. "
            "Check that all ranks run the same code and libraries on the same kind of CPU."
        )


class StopSignals:
    """Turns SIGINT, SIGTERM, SIGUSR1 and SIGHUP into a request to stop at the next safe point."""

    def __init__(self) -> None:
        self.received: signal.Signals | None = None

    @contextmanager
    def listening(self, *, then_ignore: bool = False) -> Iterator["StopSignals"]:
        """`then_ignore` is for a program about to exit, whose status a late signal would spoil."""
        if threading.current_thread() is not threading.main_thread():
            yield self
            return
        numbers = [*_STOP_SIGNALS]
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # Under nohup, it stays ignored.
            numbers.append(signal.SIGHUP)
        previous = {number: signal.signal(number, self._note) for number in numbers}
        _handle_one_sigint(self._note)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, numbers)  # The program may have held some back.
        try:
            yield self
        finally:
            for number, handler in previous.items():
                if then_ignore:
                    signal.signal(number, signal.SIG_IGN)
                else:
                    signal.signal(number, handler or signal.SIG_DFL)

    def _note(self, number: int, _frame: FrameType | None) -> None:
        if number == signal.SIGINT:
            _handle_one_sigint(self._note)
            if self.received == signal.SIGINT:
                raise KeyboardInterrupt  # A second Ctrl-C does not wait for the checkpoint.
        self.received = signal.Signals(number)


def _handle_one_sigint(handler: Callable[[int, FrameType | None], None]) -> None:
    """Let the next SIGINT kill the process, unless the handler has run and called this again.

    No Python handler runs while C code is stuck, and a second Ctrl-C must end that too.
    """
    signal.signal(signal.SIGINT, handler)
    symbols = ctypes.PyDLL(None)
    symbols.PyOS_getsig.restype = ctypes.c_void_p
    c_handler = ctypes.c_void_p(symbols.PyOS_getsig(signal.SIGINT))
    with suppress(AttributeError):  # Only glibc has sysv_signal, whose handlers fire once.
        symbols.sysv_signal(signal.SIGINT, c_handler)
