"""One run of a study, as a `her train` process of its own."""

import dataclasses
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

from her.base.errors import InputError
from her.base.files import try_lock, write_whole
from her.config.fields import flag_name
from her.config.settings import FIELDS, Config
from her.job.launch import UNFINISHED_STATUS
from her.study.plan import PlannedRun

# Open MPI would pin every job's ranks to the same cores, and refuse more ranks than cores.
_SIDE_BY_SIDE = {
    "PRTE_MCA_hwloc_default_binding_policy": "none",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
}


class RunProcess:
    def __init__(
        self, run: PlannedRun, process: subprocess.Popen[bytes], output_start: int
    ) -> None:
        self.run, self._process, self._output_start = run, process, output_start
        self._asked_to_stop = False

    @classmethod
    def start(cls, run: PlannedRun, max_minutes: float | None) -> "RunProcess | None":
        """Start the run or go on with it, unless another job is at it."""
        try:
            run.output_file.parent.mkdir(parents=True, exist_ok=True)
            output = run.output_file.open("ab")
        except OSError as error:
            raise InputError(f"Cannot write {error.filename}: {error.strerror}.") from error
        with output:
            # The process inherits the lock with the file, and so holds it for as long as it lives.
            if not try_lock(output):
                return None
            run.failure_file.unlink(missing_ok=True)
            earlier_output = output.tell()
            process = subprocess.Popen(
                _command(run, max_minutes),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env={**_SIDE_BY_SIDE, **os.environ},
                start_new_session=True,  # a Ctrl-C that reached Open MPI would kill its ranks
            )
        return cls(run, process, earlier_output)

    def has_ended(self) -> bool:
        """If it has failed, the cause is written beside its folder."""
        status = self._process.poll()
        if status not in (None, 0, UNFINISHED_STATUS) and not self._asked_to_stop:
            write_whole(self.run.failure_file, f"status {status}: {self._cause()}\n".encode())
        return status is not None

    def ask_to_stop(self) -> None:
        if not self._asked_to_stop:
            self._asked_to_stop = True
            self._process.send_signal(signal.SIGUSR1)  # the one that every launcher passes on

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()

    def _cause(self) -> str:
        text = self.run.output_file.read_bytes()[self._output_start :].decode(errors="replace")
        lines = text.strip().splitlines() or ["it printed nothing"]
        own = [line for line in lines if line.startswith("error: ") or " failed: " in line]
        return (own or lines)[-1]


def find_mpirun() -> str:
    """The launcher of the library that mpi4py will load: a wheel's wins, unless overridden."""
    wheels = None if "MPI4PY_LIBMPI" in os.environ else Path(sys.executable).parent
    found = shutil.which("mpirun", path=wheels) or shutil.which("mpirun")
    if found is None:
        raise InputError("A condition asks for ranks, but there is no mpirun. See `her doctor`.")
    return found


def _command(run: PlannedRun, max_minutes: float | None) -> list[str]:
    config = dataclasses.replace(
        run.config, run_dir=str(run.folder), resume_if_exists=True, max_minutes=max_minutes
    )
    ranks = run.condition.ranks
    launcher = [find_mpirun(), "-np", str(ranks)] if ranks > 1 else []
    # -P keeps the working directory from shadowing a library, as it is for the `her` command.
    her = [sys.executable, "-P", "-m", "her"]
    return [*launcher, *her, "train", *_flags(config)]


def _flags(config: Config) -> list[str]:
    flags, defaults = [], Config()
    for name in FIELDS:
        value, flag = getattr(config, name), flag_name(name)
        if value == getattr(defaults, name) or (name == "n_epochs" and config.total_steps):
            continue
        if isinstance(value, bool):
            flags.append(flag if value else flag_name(f"no_{name}"))
        elif isinstance(value, tuple):
            flags += [flag, *map(str, value)]
        else:
            flags.append(f"{flag}={json.dumps(value) if isinstance(value, dict) else value}")
    return flags
