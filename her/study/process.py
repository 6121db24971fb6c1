"""One run of a study, as a `her train` process of its own."""

import json
import os
import shutil
import signal
import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path

from her.base.errors import InputError
from her.base.files import try_lock
from her.config.fields import flag_name
from her.config.settings import FIELDS, Config, budget_of
from her.job.turn import UNFINISHED_STATUS
from her.store.folder import CONDITION
from her.study import ranks
from her.study.plan import PlannedRun
from her.study.status import record_failure

# Open MPI would pin every job's ranks to the same cores, and refuse more ranks than cores.
_SIDE_BY_SIDE = {
    "PRTE_MCA_hwloc_default_binding_policy": "none",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
}


@dataclass(eq=False)
class RunProcess:
    run: PlannedRun
    _process: subprocess.Popen[bytes]
    _mark: str
    _output_start: int

    @classmethod
    def start(cls, run: PlannedRun, minutes: float | None, job_mark: str) -> "RunProcess | None":
        """Start the run or resume it, unless another job has it."""
        folder = str(run.folder)
        mark = f"{job_mark}{run.number}/"
        config = replace(run.config, run_dir=folder, resume_if_exists=True, max_minutes=minutes)
        run.folder.parent.mkdir(parents=True, exist_ok=True)
        if run.folder.parent.name != run.condition.name:
            (run.folder.parent / CONDITION).write_text(f"{run.condition.name}\n", "utf-8")
        with run.folder.with_suffix(".log").open("ab") as output:
            # The process inherits the lock with the file, and so holds it for as long as it lives.
            if not try_lock(output):
                return None
            run.failure_file.unlink(missing_ok=True)
            output_start = output.tell()
            process = subprocess.Popen(
                [*launcher(run.condition.ranks), *ranks.TRAIN, *_flags(config)],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env={**_SIDE_BY_SIDE, **os.environ, ranks.MARK: mark},
                start_new_session=True,  # A Ctrl-C that reached Open MPI would kill its ranks.
                # Until the run listens for it, the request to stop would kill it.
                preexec_fn=lambda: signal.signal(signal.SIGUSR1, signal.SIG_IGN),
            )
        return cls(run, process, mark, output_start)

    def has_ended(self) -> bool:
        """If it has ended in an error or was killed, the cause is written beside its folder."""
        status = self._process.poll()
        if status and status != UNFINISHED_STATUS:
            ranks.kill(self._mark)  # A launcher that was killed leaves its ranks behind.
            output = self.run.folder.with_suffix(".log").read_bytes()[self._output_start :]
            record_failure(self.run, status, output.decode(errors="replace"))
        return status is not None


def launcher(n_ranks: int) -> list[str]:
    """The mpirun of the library that mpi4py will load: a wheel's wins, unless overridden."""
    if n_ranks == 1:
        return []
    wheel_folder = None if "MPI4PY_LIBMPI" in os.environ else Path(sys.executable).parent
    mpirun = shutil.which("mpirun", path=wheel_folder) or shutil.which("mpirun")
    if not mpirun:
        raise InputError("A condition asks for ranks, but there is no mpirun. See `her doctor`.")
    return [mpirun, "-np", str(n_ranks)]


def _flags(config: Config) -> list[str]:
    """The flags of `her train` that give these settings."""
    defaults = Config()
    flags = []
    for name in FIELDS:
        value = getattr(config, name)
        flag = flag_name(name)
        is_overruled = name == "n_epochs" and budget_of(config)[0] != "epoch"
        if value == getattr(defaults, name) or is_overruled:
            continue
        if isinstance(value, bool):
            flags.append(flag if value else flag_name(f"no_{name}"))
        elif isinstance(value, tuple):
            flags += [flag, *map(str, value)]
        elif isinstance(value, dict):
            flags.append(f"{flag}={json.dumps(value)}")
        else:
            flags.append(f"{flag}={value}")
    return flags
