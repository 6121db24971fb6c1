"""A failure on any rank ends the whole job, with its own cause."""

from pathlib import Path

import pytest
import toy_tasks
from support import HER, MPICH, OPEN_MPI, log_of, tiny, tiny_flags

import her
from her.base.errors import NonFiniteError

FAULTY = {"env_name": "toy_tasks:Faulty-v0", "n_epochs": 30, "run_dir": "run"}
DIVERGING = {"optimizer": "sgd", "lr_critic": 1e9, "run_dir": "run"}
NAN_ON_RANK_1 = "rank 1 of 2 failed: NonFiniteError: NaN or infinity in an episode"
KILLED = set(range(256)) - {0, 2, 3, 75}  # each launcher has its own status for it


@pytest.mark.parametrize(
    ("mpi", "fault", "statuses", "cause"),
    [
        (MPICH, "start", {1}, "rank 1 of 2 failed: RuntimeError: the licence server is down"),
        (MPICH, "nan", {3}, NAN_ON_RANK_1),
        (OPEN_MPI, "nan", {3}, NAN_ON_RANK_1),
        (MPICH, "kill", KILLED, "signal 9"),
        (OPEN_MPI, "kill", KILLED, "signal 9"),
    ],
    ids=["start", "nan-mpich", "nan-openmpi", "kill-mpich", "kill-openmpi"],
)
def test_a_failure_on_one_rank_ends_the_job(mpi, fault, statuses, cause):
    done = mpi.run(2, [*HER, "train", *tiny_flags(**FAULTY)], TOY_FAULT=f"1:{fault}")
    assert done.returncode in statuses
    assert cause in done.stdout + done.stderr
    assert "replicas differ" not in done.stderr
    if fault != "start":
        epochs = len(log_of("run"))
        assert 0 < epochs < 30
        her.resume("run", allow_import=True, n_epochs=epochs + 1)  # the checkpoint is a good one
        assert len(log_of("run")) == epochs + 1


@pytest.mark.parametrize(
    ("fault", "error", "message"),
    [("raise", RuntimeError, "gripper fell off"), ("nan reward", NonFiniteError, "in the reward")],
)
def test_one_process_raises_and_frees_its_folder(monkeypatch, fault, error, message):
    monkeypatch.setattr(toy_tasks.Faulty, "steps", 0)
    with monkeypatch.context() as patch:
        patch.setenv("TOY_FAULT", f"0:{fault}")
        with pytest.raises(error, match=message):
            her.train(tiny(**FAULTY))
    her.resume("run", allow_import=True, n_epochs=8)
    assert len(log_of("run")) == 8


def test_diverging_weights_are_reported_as_such(cli):
    status, _, err = cli("train", *tiny_flags(**DIVERGING))
    assert status == 3
    assert "NaN or infinity in a gradient" in err
    assert not Path("run/policy.safetensors").exists()


def test_a_run_that_diverges_on_all_ranks_has_status_3(mpi):
    done = mpi.run(2, [*HER, "train", *tiny_flags(**DIVERGING)])
    assert done.returncode == 3, done.stderr
    assert "NaN or infinity in a gradient" in done.stderr
