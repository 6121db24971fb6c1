"""Names a rank whose task or plugin does not return, and ends it once it is asked to stop.

A thread looks at the stack a few times a second, so training itself pays nothing. It sends a sign
of life to the process of `watcher.py`, unless it finds the same call of the user's code as before.
"""

import contextlib
import faulthandler
import gc
import math
import os
import signal
import socket
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from itertools import dropwhile
from types import FrameType

from her.job import watcher
from mpi_utils.guard import StopSignals
from mpi_utils.launcher import detect_launch, launcher_processes

PATIENCE_SECONDS = 30.0
_NOT_THE_USERS = {"her", "mpi_utils", "numpy", "torch", *sys.stdlib_module_names}
_WRITES_FILES = ("her.store.", "her.base.files")
_STDERR = 2


class StuckError(BaseException):
    """A call that did not return was given up. No `except Exception` in a task can swallow it."""


@contextlib.contextmanager
def watchdog(signals: StopSignals) -> Iterator[Callable[[float], None]]:
    """Watch the main thread. Gives a function to set the deadline by, in `time.monotonic()`."""
    if threading.current_thread() is not threading.main_thread():
        yield lambda _: None
        return
    deadline, is_over = math.inf, threading.Event()

    def set_deadline(moment: float) -> None:
        nonlocal deadline
        deadline = -math.inf if signals.received else moment
        with contextlib.suppress(OSError):  # a run is worth more than its watcher
            os.write(pipe, f"<{deadline}>".encode())

    def look() -> None:
        before = None
        while not is_over.wait(watcher.TICK_SECONDS):
            call = _users_call(_main_stack())
            if call is None or call is not before:
                set_deadline(deadline)
            before = call

    with contextlib.ExitStack() as undo:
        undo.callback(signal.signal, watcher.GIVE_UP, signal.signal(watcher.GIVE_UP, _give_up))
        faulthandler.register(watcher.SHOW_STACK, _STDERR)
        undo.callback(faulthandler.unregister, watcher.SHOW_STACK)
        pipe = undo.enter_context(_watcher_process())
        # Python's own C handler writes each signal's number there, even while a call is stuck.
        undo.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(pipe, warn_on_full_buffer=False))
        thread = threading.Thread(target=look, name="watchdog", daemon=True)
        thread.start()
        undo.callback(thread.join)
        undo.callback(is_over.set)
        # Another thread shows the stack: a signal would cut short a slow system call in this one.
        with _blocked(watcher.SHOW_STACK):
            yield set_deadline


@contextlib.contextmanager
def _watcher_process() -> Iterator[int]:
    launch = detect_launch()
    name = f"rank {launch.rank if launch else 0} on {socket.gethostname()}"
    arguments = [os.getpid(), name, PATIENCE_SECONDS, *launcher_processes()]
    command = [sys.executable, "-P", watcher.__file__, *map(str, arguments)]
    with _blocked(*signal.valid_signals() - {signal.SIGTSTP}):  # it must outlast the job's signals
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)
    with process:
        assert process.stdin
        os.set_blocking(process.stdin.fileno(), False)
        try:
            yield process.stdin.fileno()
        finally:
            process.kill()


@contextlib.contextmanager
def _blocked(*numbers: int) -> Iterator[None]:
    before = signal.pthread_sigmask(signal.SIG_BLOCK, numbers)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _main_stack() -> list[FrameType]:
    """The main thread's frames, innermost first."""
    # In Python 3.11, a collection in mid-walk lets that thread run on and reuse a frame's memory.
    with contextlib.ExitStack() as undo:
        if gc.isenabled():
            undo.callback(gc.enable)
            gc.disable()
        innermost = sys._current_frames().get(threading.main_thread().ident or 0)
        return _stack_from(innermost) if innermost else []


def _stack_from(innermost: FrameType) -> list[FrameType]:
    return [frame for frame, _ in traceback.walk_stack(innermost)]


def _users_call(stack: list[FrameType]) -> FrameType | None:
    """The frame at which the job entered other people's code, unless that was to write a file."""
    caller = ""
    for frame in dropwhile(lambda one: not _module(one).startswith("her.job."), reversed(stack)):
        package = _module(frame).partition(".")[0]
        if package not in _NOT_THE_USERS:
            return None if caller.startswith(_WRITES_FILES) else frame
        if package == "her":
            caller = _module(frame)
    return None


def _module(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def _give_up(_number: int, frame: FrameType | None) -> None:
    if frame and _users_call(_stack_from(frame)):
        code = frame.f_code
        raise StuckError(
            f"It was asked to stop, but is stuck in {code.co_name} ({code.co_filename}, line "
            f"{frame.f_lineno}). The last checkpoint stays."
        )
