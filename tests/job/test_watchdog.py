"""A call that never returns shows its stack and can be ended. A slow call loses nothing."""

import signal
import sys
import time
from pathlib import Path

import pytest
import toy_tasks
from support import MPICH, TESTS, finish, log_of, start, tiny_flags, wait_until

import her
from her.job import watchdog

STUCK = [sys.executable, TESTS / "on_ranks/stuck.py"]
TRAIN = ["train", *tiny_flags(run_dir="run", n_epochs=3)]


@pytest.fixture(autouse=True)
def _impatient(monkeypatch):
    monkeypatch.setattr(watchdog, "PATIENCE_SECONDS", 1)


@pytest.mark.parametrize(
    ("mpi", "how"),
    [(None, "in C"), (None, "in Python"), (MPICH, "in C")],
    ids=["c", "python", "mpich"],
)
def test_a_stuck_rank_shows_its_stack_and_ends_on_a_second_ctrl_c(mpi, how):
    process = mpi.start(2, [*STUCK, how, *TRAIN]) if mpi else start([*STUCK, how, *TRAIN])
    wait_until(lambda: Path("stuck").exists() or process.poll() is not None)
    assert any("in stuck_step" in line for line in process.stderr)
    process.send_signal(signal.SIGINT)
    time.sleep(0.5)
    assert process.poll() is None
    process.send_signal(signal.SIGINT)
    done = finish(process)
    # MPICH's proxy sometimes crashes as it kills the ranks, and its mpirun then exits with 0.
    assert done.returncode not in (0, 2, 75) or "demux engine error" in done.stderr + done.stdout
    assert len(log_of("run")) == 1
    assert len(log_of(her.resume("run", allow_import=True))) == 3


@pytest.mark.slow
def test_a_slow_step_at_the_deadline_is_waited_for_and_the_run_saves(monkeypatch, cli):
    step, pauses = toy_tasks.Point.step, iter([2])

    def slow_step(self, action):
        if Path("run/config.json").exists():
            time.sleep(next(pauses, 0))
        return step(self, action)

    monkeypatch.setattr(toy_tasks.Point, "step", slow_step)
    status, out, _ = cli(*TRAIN, "--max-minutes", 1e-9)
    assert (status, next(pauses, None), "Saved and stopped" in out) == (75, None, True)
    assert len(log_of(her.resume("run", allow_import=True))) == 3


@pytest.mark.slow
def test_a_run_that_is_slow_in_every_cycle_shows_one_stack(capfd):
    def slow_cycle():
        time.sleep(1.5)

    with watchdog.watchdog() as note_progress:
        for _ in range(3):
            slow_cycle()
            note_progress()
    err = capfd.readouterr().err
    assert err.count("in slow_cycle") == 1
    assert "Training continues" in err
