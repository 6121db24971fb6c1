"""A call that never returns is named and can be ended. A slow run is left alone."""

import gc
import os
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import toy_tasks
from support import MPICH, OPEN_MPI, TESTS, finish, log_of, start, tiny, tiny_flags, wait_until

import her
from her.job import watchdog

STUCK = [sys.executable, TESTS / "on_ranks/stuck.py"]
TRAIN = ["train", *tiny_flags(run_dir="run", n_epochs=3)]


@pytest.fixture(autouse=True)
def _impatient(monkeypatch):
    monkeypatch.setattr(watchdog, "PATIENCE_SECONDS", 1)


def wait_for_ever(*_, **__):
    while True:
        try:
            threading.Event().wait()
        except Exception:
            continue


@pytest.mark.parametrize(
    ("mpi", "how", "number"),
    [
        (None, "in C", signal.SIGINT),
        (MPICH, "in Python", signal.SIGTERM),
        (OPEN_MPI, "in Python", signal.SIGUSR1),
    ],
    ids=["alone", "mpich", "openmpi"],
)
def test_a_stuck_rank_is_named_with_its_stack_and_ends_on_a_signal(mpi, how, number):
    process = mpi.start(2, [*STUCK, how, *TRAIN]) if mpi else start([*STUCK, how, *TRAIN])
    wait_until(lambda: Path("stuck").exists() or process.poll() is not None)
    process.send_signal(number)
    done = finish(process)
    assert done.returncode not in (0, 2, 75)
    assert done.stderr.count("seems stuck") == 1
    assert f"warning: rank {1 if mpi else 0} on " in done.stderr
    assert "in stuck_step" in done.stderr
    assert "The last checkpoint stays" in done.stderr
    assert len(log_of(her.resume("run", allow_import=True))) == 3


@pytest.mark.slow
def test_max_minutes_ends_a_stuck_start_up_check(monkeypatch, cli):
    monkeypatch.setattr(toy_tasks.Point, "reset", wait_for_ever)
    status, _, err = cli(*TRAIN, "--max-minutes", 1e-9)
    assert (status, Path("run").exists()) == (1, False)
    assert "rank 0 of 1 failed: It was asked to stop, but is stuck in wait" in err


@pytest.mark.slow
def test_a_stuck_call_is_reported_unasked_and_is_ended_only_on_request(capfd):
    def report_then_stop(row):
        wait_until(lambda: "in report_then_stop" in capfd.readouterr().err)
        time.sleep(0.6)
        Path("left alone").touch()
        signal.raise_signal(signal.SIGUSR1)
        wait_for_ever()

    with pytest.raises(watchdog.StuckError):
        her.train(tiny(run_dir="run"), on_epoch=report_then_stop)
    assert Path("left alone").exists()


@pytest.mark.slow
@pytest.mark.parametrize("slow", ["steps", "checkpoint"])
def test_a_slow_run_that_is_asked_to_stop_still_saves(monkeypatch, capfd, slow):
    step, fsync = toy_tasks.Point.step, os.fsync
    pauses = iter([0.1] * 20 if slow == "steps" else [2])

    def delayed(call):
        def delay(*arguments):
            if Path("run/config.json").exists():
                time.sleep(next(pauses, 0))
            return call(*arguments)

        return delay

    if slow == "steps":
        monkeypatch.setattr(toy_tasks.Point, "step", delayed(step))
    else:
        monkeypatch.setattr(os, "fsync", delayed(fsync))
    her.train(tiny(run_dir="run", max_minutes=1e-9))
    out, err = capfd.readouterr()
    assert (next(pauses, None), "Saved and stopped" in out, "stuck" in err) == (None, True, False)


def test_no_collection_lets_the_main_thread_run_on_while_its_stack_is_read():
    collections_in_a_walk = []

    def note(*_):
        if sys._getframe(1).f_code.co_name == "walk_stack":
            collections_in_a_walk.append(threading.current_thread())

    def look_from(depth):
        return look_from(depth - 1) if depth else pool.submit(read_when_waiting).result()

    def read_when_waiting():
        time.sleep(0.05)
        return watchdog._main_stack()

    thresholds = gc.get_threshold()
    gc.callbacks.append(note)
    gc.set_threshold(1)
    try:
        with ThreadPoolExecutor(1) as pool:
            stack = look_from(50)
    finally:
        gc.set_threshold(*thresholds)
        gc.callbacks.remove(note)
    assert [frame.f_code.co_name for frame in stack].count("look_from") == 51
    assert not collections_in_a_walk
    assert gc.isenabled()
