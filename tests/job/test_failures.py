"""A failure on any rank ends the whole job, with its own cause."""

import os
import sys
from pathlib import Path

import pytest
import toy_tasks
from support import HER, MPICH, OPEN_MPI, log_of, run, tiny, tiny_flags

import her
from her.base.errors import NonFiniteError

FAULTY = {"env_name": "toy_tasks:Faulty-v0", "n_epochs": 30, "run_dir": "run"}


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("start", "rank 1 of 2 failed: RuntimeError: the licence server is down"),
        ("nan", "rank 1 of 2 failed: NonFiniteError: NaN or infinity in an episode"),
        ("kill", ""),
    ],
)
def test_a_failure_on_one_rank_ends_the_job(mpi, fault, cause):
    done = mpi.run(2, [*HER, "train", *tiny_flags(**FAULTY)], TOY_FAULT=f"1:{fault}")
    assert done.returncode not in (0, 2, 75)
    assert cause in done.stderr
    assert "replicas differ" not in done.stderr
    if fault != "start":
        assert 0 < len(log_of("run")) < 30
        her.resume("run", allow_import=True, n_epochs=12)  # the last checkpoint is a good one
        assert len(log_of("run")) == 12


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
    status, _, err = cli("train", *tiny_flags(optimizer="sgd", lr_critic=1e9, run_dir="run"))
    assert status == 1
    assert "NaN or infinity in a gradient" in err
    assert not Path("run/policy.safetensors").exists()


@pytest.mark.parametrize(
    ("flags", "message"),
    [(["--gama", "1"], "Did you mean --gamma?"), (["--num-workers", "1"], "lower mpirun's -np")],
)
def test_wrong_input_gives_status_2_and_one_message_on_any_ranks(mpi, flags, message):
    done = mpi.run(2, [*HER, "train", *flags])
    assert done.returncode == 2
    assert done.stderr.count("error: ") == done.stderr.count(message) == 1
    assert "Traceback" not in done.stderr
    assert not Path("runs").exists()


@pytest.mark.parametrize(("launcher", "library"), [(MPICH, OPEN_MPI), (OPEN_MPI, MPICH)])
def test_a_launcher_from_another_mpi_is_named_before_any_file_is_written(launcher, library):
    variables = {**OPEN_MPI.variables, "MPI4PY_LIBMPI": str(library.library)}
    done = launcher.run(2, [*HER, "train"], **variables)
    assert done.returncode == 2
    assert done.stderr.count(f"started 2 processes, but mpi4py loaded {library.name}") == 1
    assert "MPI4PY_LIBMPI" in done.stderr
    assert not Path("runs").exists()


def test_a_rank_with_no_mpi_library_does_not_hang_the_others(mpi):
    second = [":", "-np", 1, "env", "MPI4PY_LIBMPI=/nowhere/libmpi.so", *HER, "train"]
    done = mpi.run(1, [*HER, "train", *second])
    assert done.returncode == 2
    assert "pip install mpich" in done.stderr


def test_one_process_needs_no_mpi_and_uses_one_thread():
    script = f"""
import sys, torch
from her.training.cycle import Trainer
from her.cli.main import main
seen, run_cycle = set(), Trainer.run_cycle
Trainer.run_cycle = lambda self: (seen.add(torch.get_num_threads()), run_cycle(self))
assert main(["train", *{tiny_flags(run_dir="run")}]) == 0
assert main(["plot", "run", "-o", "curve.png"]) == 0
print(seen, "mpi4py" in sys.modules)
"""
    done = run([sys.executable, "-c", script], {"OMP_NUM_THREADS": "2"})
    assert done.stdout.endswith("{1} False\n"), done.stderr


def test_help_is_printed_once_and_starts_no_mpi():
    done = MPICH.run(2, [*HER, "train", "--help"], MPI4PY_LIBMPI="/nowhere/libmpi.so")
    assert (done.returncode, done.stdout.count("usage:")) == (0, 1)


def test_more_threads_than_cores_get_a_warning(cli):
    threads = os.cpu_count() + 1
    _, _, err = cli("train", *tiny_flags(threads=threads, max_minutes=1e-9))
    assert f"1 ranks of {threads} thread(s) share" in err


def test_doctor_passes_under_a_launcher(mpi):
    done = mpi.run(2, [*HER, "doctor"])
    assert done.returncode == 0, done.stdout
    assert f"ok    MPI library  {mpi.name}" in done.stdout
    assert done.stdout.count("FetchPush-v4 builds and steps") == 1


def test_doctor_finds_a_foreign_mpirun_on_the_path():
    path = f"{MPICH.mpirun.parent}:/usr/bin:/bin"
    done = run([*HER, "doctor"], {**OPEN_MPI.variables, "PATH": path})
    assert done.returncode == 1
    assert "FAIL  ranks" in done.stdout
    assert "set MPI4PY_LIBMPI" in done.stdout
