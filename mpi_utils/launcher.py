"""What the launcher says about this process, and whether the MPI library agrees with it."""

import contextlib
import os
import sys
from dataclasses import dataclass
from types import ModuleType

# In order: mpirun inside a SLURM job inherits SLURM's variables, which then describe its daemons.
_LAUNCHERS = (
    ("Open MPI's mpirun", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("MPICH's mpirun (or another PMI launcher)", "PMI_RANK", "PMI_SIZE"),
    ("SLURM's srun", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
)
_INSTALL_FIX = "Install one with `pip install mpich`, or load your cluster's MPI module."
_MISMATCH_FIX = (
    "Start the job with the mpirun of that library (the mpich wheel puts its own beside `python`), "
    "or set MPI4PY_LIBMPI to the folder of the launcher's libmpi. "
    "For srun, choose --mpi=pmi2 or --mpi=pmix."
)


class LauncherError(RuntimeError):
    """The processes of a job cannot find each other."""


@dataclass(frozen=True)
class Launch:
    """A process's place in its job, as the launcher's environment variables give it."""

    launcher: str
    rank: int
    size: int


def detect_launch() -> Launch | None:
    """Read the launcher's variables, without starting MPI."""
    for name, rank, size in _LAUNCHERS:
        if os.environ.get(rank, "").isdigit() and os.environ.get(size, "").isdigit():
            return Launch(name, int(os.environ[rank]), int(os.environ[size]))
    return None


def is_first_process() -> bool:
    """Whether this process speaks for the job: rank 0, or a process on its own."""
    launch = detect_launch()
    return launch is None or launch.rank == 0


def needs_mpi() -> bool:
    """Whether other ranks may be waiting for this process."""
    if launch := detect_launch():
        return launch.size > 1
    return "mpi4py.MPI" in sys.modules or "PMIX_RANK" in os.environ


def load_library() -> ModuleType:
    """Load the MPI library, but do not start it: a foreign launcher can make that abort."""
    try:
        import mpi4py

        mpi4py.rc.initialize = False
        mpi4py.rc.finalize = True
        from mpi4py import MPI
    except (ImportError, RuntimeError, OSError) as error:
        cause = "; ".join(str(error).splitlines()[:2])
        raise LauncherError(f"mpi4py found no MPI library ({cause}). {_INSTALL_FIX}") from error
    return MPI


def library_name() -> str:
    """The vendor and version of the MPI library that mpi4py loads."""
    vendor, version = load_library().get_vendor()
    return f"{vendor} {'.'.join(map(str, version))}"


def start_library() -> ModuleType:
    """Start MPI, and check that it sees the job that the launcher made."""
    mpi, launch, library = load_library(), detect_launch(), library_name()
    if not mpi.Is_initialized():
        if launch and launch.launcher.startswith("Open MPI") and library.startswith("MPICH"):
            raise _mismatch(launch, library)
        # One thread makes all calls. But at any lower level, MPICH changes its Allreduce from the
        # fifth call on: to one that adds in another order, and takes seconds on shared cores.
        mpi.Init_thread(mpi.THREAD_MULTIPLE)
    if launch and mpi.COMM_WORLD.Get_size() != launch.size:
        raise _mismatch(launch, library)
    return mpi


def end_job_before_start(status: int) -> None:
    """Ask MPICH's launcher to end the job. It would wait for ever for a rank that never joined."""
    with contextlib.suppress(KeyError, ValueError, OSError):
        os.write(int(os.environ["PMI_FD"]), f"cmd=abort exitcode={status}\n".encode())


def _mismatch(launch: Launch, library: str) -> LauncherError:
    return LauncherError(
        f"{launch.launcher} started {launch.size} processes, but mpi4py loaded {library}, "
        f"which cannot join them. {_MISMATCH_FIX}"
    )
