"""How far a run of a study has come. Its settings and its log tell; no checkpoint is needed."""

import re
import signal
from typing import Literal, NamedTuple

import pandas as pd

from her.analysis.progress_file import read_progress
from her.base.errors import InputError
from her.base.files import read_text, write_whole
from her.store.folder import PROGRESS, holds_run
from her.study.folders import require_same_experiment
from her.study.plan import PlannedRun

# As one process reports a NonFiniteError, and as one of several does.
_DIVERGED = re.compile(r"rank \d+ of \d+ failed: (NaN or infinity|NonFiniteError: )")
_KILLS = (signal.SIGKILL, signal.SIGTERM, signal.SIGUSR1)


class RunStatus(NamedTuple):
    """Only a run that diverged has failed. Any other early end says nothing of its settings."""

    state: Literal["done", "failed", "unfinished", "not started"]
    share_done: float
    log: pd.DataFrame  # up to the study's budget
    cause: str = ""  # of its early end
    has_error: bool = False  # which would come again, as a kill would not


def status_of(run: PlannedRun) -> RunStatus:
    config, log, share = run.condition.config, pd.DataFrame(), 0.0
    if has_started := holds_run(run.folder):
        try:
            require_same_experiment(run.folder, run.config)
        except InputError as error:
            raise InputError(f"The study does not match its {run}. {error}") from error
    if (run.folder / PROGRESS).exists() and not (log := read_progress(run.folder / PROGRESS)).empty:
        budget = config.total_steps or config.n_epochs
        spent = log["env_steps" if config.total_steps else "epoch"]
        log = log[spent.shift(fill_value=0) < budget]
        share = min(1.0, spent.max() / budget)
    if share == 1:
        return RunStatus("done", share, log)
    if not run.failure_file.exists():
        return RunStatus("unfinished" if has_started else "not started", share, log)
    cause = read_text(run.failure_file).strip()
    if _DIVERGED.search(cause):
        return RunStatus("failed", share, log, cause, has_error=True)
    # Python gives a signal as its negative, a shell adds 128, and MPICH gives it as it is.
    status = re.match(r"status -?(\d+): (?!error: |rank )", cause)
    if status and (number := int(status[1]) % 128) in _KILLS:
        hint = ", as when memory runs out" if number == signal.SIGKILL else ""
        return RunStatus("unfinished", share, log, f"killed by {signal.Signals(number).name}{hint}")
    return RunStatus("unfinished", share, log, cause, has_error=True)


def record_failure(run: PlannedRun, exit_status: int, output: str) -> None:
    """Keep the line of the output that best tells why the run ended early."""
    lines = output.replace("\0", "").strip().splitlines() or ["it printed nothing"]
    own = [line for line in lines if re.search(r"^error: |rank \d+ of \d+ failed: ", line)]
    cause = (list(filter(_DIVERGED.search, own)) or own or lines)[-1]
    write_whole(run.failure_file, f"status {exit_status}: {cause}\n".encode())
