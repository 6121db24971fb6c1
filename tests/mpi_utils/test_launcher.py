"""Launchers, real and imitated by their variables."""

import os
import pty
import sys
from pathlib import Path

import pytest
from support import HER, MPICH, OPEN_MPI, kill_all, log_of, run, start, tiny_flags

from mpi_utils import launcher

SRUN = {"SLURM_PROCID": "0", "SLURM_STEP_NUM_TASKS": "4"}
SHELL = {**SRUN, "SLURM_PTY_PORT": "40000"}
PMI2 = {"PMI_RANK": "0", "PMI_SIZE": "4", "PMI_FD": "99"}
PMIX = {"PMIX_RANK": "0", "PMIX_NAMESPACE": "slurm.pmix.7.0"}
_HASTY = "from her.cli import main as m; m._WAIT_FOR_RANK_0_SECONDS = 0; exit(m.main(['train']))"
HASTY_TRAIN = [sys.executable, "-c", _HASTY]
JOIN = """
from mpi_utils import launcher, world
world = world.World.start()
assert (world.size, launcher.is_first_process()) == (2, world.rank == 0)
"""


@pytest.fixture
def given(monkeypatch):
    return lambda variables: [monkeypatch.setenv(*pair) for pair in variables.items()]


@pytest.mark.parametrize("plugin", [{}, PMI2, PMIX], ids=["none", "pmi2", "pmix"])
def test_a_command_typed_in_a_slurm_shell_is_one_process(given, cli, plugin):
    given({**SHELL, **plugin})
    status, out, _ = cli("train", *tiny_flags(run_dir="run", n_epochs=1))
    assert (status, "1 (no MPI)" in out, len(log_of("run"))) == (0, True, 1)


def test_only_a_task_with_a_terminal_is_a_slurm_shell(given):
    ours, theirs = pty.openpty()
    take_terminal = f"import os, time; os.open({os.ttyname(theirs)!r}, os.O_RDWR); "
    sizes = []
    for first in (take_terminal, "import time; "):
        script = first + "print(flush=True); time.sleep(100)"
        task = start([sys.executable, "-c", script], start_new_session=True)
        task.stdout.readline()
        given({**SHELL, "SLURM_TASK_PID": str(task.pid)})
        sizes.append(launcher.detect_launch() and launcher.detect_launch().size)
        kill_all(task)
    os.close(ours)
    os.close(theirs)
    given({"SLURM_TASK_PID": str(os.getpid())})  # srun -n 4 --pty her train
    assert [*sizes, launcher.detect_launch().size] == [None, 4, 4]


def test_mpirun_works_inside_a_slurm_shell(mpi):
    done = mpi.run(2, [sys.executable, "-c", JOIN], **SHELL, **PMIX)
    assert done.returncode == 0, done.stderr


def test_ranks_find_each_other_over_a_pmi_port():
    done = MPICH.run(2, ["-pmi-port", sys.executable, "-c", JOIN])
    assert done.returncode == 0, done.stderr


def test_a_foreign_library_under_a_pmi_port_trains_no_lone_duplicates():
    done = MPICH.run(2, ["-pmi-port", *HASTY_TRAIN], **OPEN_MPI.variables)
    assert (done.returncode, Path("runs").exists()) == (2, False)
    assert "-pmi-port started 2 processes, but mpi4py loaded Open MPI" in done.stderr


def test_srun_with_pmix_and_the_mpich_wheel_gets_advice():
    done = run([*HER, "train"], {**SRUN, **PMIX})
    assert done.returncode == 2
    assert "srun started 4 processes" in done.stderr
    assert "--mpi=pmi2 with the mpich wheel" in done.stderr


@pytest.mark.parametrize(("mpirun", "library"), [(MPICH, OPEN_MPI), (OPEN_MPI, MPICH)])
def test_a_launcher_from_another_mpi_is_named_before_any_file_is_written(mpirun, library):
    variables = {**OPEN_MPI.variables, "MPI4PY_LIBMPI": str(library.library)}
    done = mpirun.run(2, [*HER, "train"], **variables)
    assert done.returncode == 2
    assert done.stderr.count(f"started 2 processes, but mpi4py loaded {library.name}") == 1
    assert "MPI4PY_LIBMPI" in done.stderr
    assert not Path("runs").exists()


def test_a_rank_with_no_mpi_library_does_not_hang_the_others(mpi):
    second = [":", "-np", 1, "env", "MPI4PY_LIBMPI=/nowhere/libmpi.so", *HASTY_TRAIN]
    done = mpi.run(1, [*HER, "train", *second])
    assert done.returncode == 2
    assert "pip install mpich" in done.stderr
