"""What the launcher says about this process, and whether the MPI library agrees with it."""

import contextlib
import os
import re
import sys
import time
from dataclasses import dataclass
from types import ModuleType

import psutil

# MPICH's launcher can drop what a rank printed just before it aborts.
OUTPUT_FLUSH_SECONDS = 0.3
# SLURM is last, since an mpirun in its job inherits its variables, which then describe daemons.
_LAUNCHERS = (
    ("Open MPI's mpirun", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("MPICH's mpirun -pmi-port", "PMI_ID", "MPI_LOCALNRANKS"),
    ("MPICH's mpirun (or another PMI launcher)", "PMI_RANK", "PMI_SIZE"),
    ("SLURM's srun", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
)
_SET_BY_MPIRUN = {"OMPI_COMM_WORLD_RANK", "MPI_LOCALNRANKS"}
_MPIRUN_PATH = re.compile(r"(.*/)?mpi(run|exec)(\.\w+)?")
_INSTALL_FIX = "Install one with `pip install mpich`, or load your cluster's MPI module."
_MISMATCH_FIX = (
    "Start the job with the mpirun of that library (the mpich wheel puts its own beside `python`), "
    "or set MPI4PY_LIBMPI to the folder of the launcher's libmpi. "
    "For srun, choose --mpi=pmi2 with the mpich wheel, and --mpi=pmix with Open MPI."
)


class LauncherError(RuntimeError):
    """The processes of a job cannot find each other."""


@dataclass(frozen=True)
class Launch:
    """A process's place in its job, as the launcher's environment variables give it."""

    launcher: str
    rank: int
    size: int  # This is a lower bound, since -pmi-port tells only of the ranks on this host.


def detect_launch() -> Launch | None:
    """Read the launcher's variables, without starting MPI."""
    if _is_typed_in_a_slurm_shell():
        return None
    for name, rank_variable, size_variable in _LAUNCHERS:
        rank = os.environ.get(rank_variable, "")
        size = os.environ.get(size_variable, "")
        if rank.isdigit() and size.isdigit():
            return Launch(name, int(rank), max(int(rank) + 1, int(size)))
    return None


def launcher_processes() -> list[psutil.Process]:
    """The processes that this rank must not outlive: its parent, and each mpirun above.

    Intel's mpirun is a script. A signal ends it, and reaches none of the processes below it.
    """
    if not detect_launch():
        return []
    found: list[psutil.Process] = []
    with contextlib.suppress(psutil.Error):  # A cluster may hide the processes of other users.
        for ancestor in psutil.Process().parents():
            is_parent = not found
            if is_parent or _is_mpirun(ancestor):
                found.append(ancestor)
    return found


def has_ended(process: psutil.Process) -> bool:
    try:
        return bool(process.status() == psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return True


def is_first_process() -> bool:
    """Whether this process speaks for the job: rank 0, or a process on its own."""
    launch = detect_launch()
    return launch is None or launch.rank == 0


def needs_mpi() -> bool:
    """Whether other ranks may be waiting for this process."""
    launch = detect_launch()
    if launch:
        return launch.size > 1 or "PMI_PORT" in os.environ
    under_pmix = "PMIX_RANK" in os.environ and not _is_typed_in_a_slurm_shell()
    return under_pmix or "mpi4py.MPI" in sys.modules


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
    mpi = load_library()
    launch = detect_launch()
    library = library_name()
    if not mpi.Is_initialized():
        if library.startswith("MPICH") and "PMIX_RANK" in os.environ:
            if {"PMI_FD", "PMI_PORT"} & os.environ.keys():
                # mpirun inherited them from a SLURM step, and MPICH aborts where it finds both.
                del os.environ["PMIX_RANK"]
                os.environ.pop("PMIX_NAMESPACE", None)
            elif _is_built_without_pmix(mpi):
                raise _mismatch(launch, library)
        # One thread makes all calls. But at any lower level, MPICH changes its Allreduce from the
        # fifth call on: to one that adds in another order, and takes seconds on shared cores.
        mpi.Init_thread(mpi.THREAD_MULTIPLE)
    if launch and mpi.COMM_WORLD.Get_size() < launch.size:
        raise _mismatch(launch, library)
    return mpi


def end_job_before_start(status: int) -> None:
    """Ask MPICH's launcher to end the job. It would wait for ever for a rank that never joined."""
    time.sleep(OUTPUT_FLUSH_SECONDS)
    with contextlib.suppress(KeyError, ValueError, OSError):
        os.write(int(os.environ["PMI_FD"]), f"cmd=abort exitcode={status}\n".encode())


def _is_mpirun(process: psutil.Process) -> bool:
    """A script's name is the second word of its command, after the shell's."""
    return any(_MPIRUN_PATH.fullmatch(word) for word in process.cmdline()[:2])


def _is_typed_in_a_slurm_shell() -> bool:
    """After `srun -n 4 --pty bash`, commands inherit the variables of a first task of four."""
    first_task = "SLURM_PTY_PORT" in os.environ and os.environ.get("SLURM_PROCID") == "0"
    if not first_task or _SET_BY_MPIRUN & os.environ.keys():
        return False
    try:
        task = psutil.Process(int(os.environ["SLURM_TASK_PID"]))
        # The tasks of a further srun inherit SLURM_PTY_PORT too, but not the terminal.
        return task.pid != os.getpid() and task.terminal() is not None
    except (KeyError, ValueError, psutil.Error):
        return True


def _is_built_without_pmix(mpich: ModuleType) -> bool:
    build = mpich.Get_library_version().lower()
    return "configure:" in build and "pmix" not in build


def _mismatch(launch: Launch | None, library: str) -> LauncherError:
    started = f"{launch.launcher} started {launch.size}" if launch else "A PMIx launcher started"
    return LauncherError(
        f"{started} processes, but mpi4py loaded {library}, which cannot join them. {_MISMATCH_FIX}"
    )
