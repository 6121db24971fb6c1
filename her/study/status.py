"""How far a run of a study has come. Its settings and its log tell; no checkpoint is needed."""

import json
import signal
from typing import Literal, NamedTuple

import pandas as pd

from her.analysis.loading import read_progress
from her.base.errors import InputError, NonFiniteError
from her.base.files import read_text, write_whole
from her.config.settings import budget_of, experiment_of
from her.job.resuming import resumed_config
from her.store.folder import holds_run
from her.study.plan import PlannedRun

_ERROR_STARTS = ("error: ", "rank ")  # of the line in which `her train` says why it ends
_KILLS = (signal.SIGKILL, signal.SIGTERM, signal.SIGUSR1)


class RunStatus(NamedTuple):
    """Only a run that diverged has failed. Any other early end says nothing of its settings."""

    state: Literal["done", "failed", "unfinished", "not started"]
    fraction_done: float
    log: pd.DataFrame  # up to the condition's length
    cause: str = ""  # of its early end
    has_error: bool = False  # which would come again, as a kill would not


def status_of(run: PlannedRun) -> RunStatus:
    """Read how far a run has come. A stored run with other settings is an error."""
    config, done = run.condition.config, 0.0
    if has_started := holds_run(run.folder):
        try:
            resumed_config(run.folder, experiment_of(vars(run.config)), allow_import=False)
        except InputError as error:
            raise InputError(f"The study does not match its {run}. {error}") from error
    if len(log := read_progress(run.folder)):
        if "success_rate" not in log or log["success_rate"].isna().any():
            raise InputError(f"The log of {run.folder} needs a success_rate in every row.")
        column, length = budget_of(config)
        spent = log[column]
        log, done = log[spent.shift(fill_value=0) < length], min(1.0, spent.max() / length)
    if done == 1:
        return RunStatus("done", done, log)
    if not run.failure_file.exists():
        return RunStatus("unfinished" if has_started else "not started", done, log)
    status, cause = _read_failure(run)
    # Python gives a signal as its negative, a shell adds 128, and MPICH gives it as it is.
    if (number := abs(status) % 128) in _KILLS and not cause.startswith(_ERROR_STARTS):
        hint = ", as when memory runs out" if number == signal.SIGKILL else ""
        return RunStatus("unfinished", done, log, f"killed by {signal.Signals(number).name}{hint}")
    has_diverged = status == NonFiniteError.exit_status
    return RunStatus("failed" if has_diverged else "unfinished", done, log, cause, has_error=True)


def record_failure(run: PlannedRun, exit_status: int, output: str) -> None:
    """A launcher prints more after the error, so the last line is only the second choice."""
    lines = output.replace("\0", "").strip().splitlines() or ["It printed nothing."]
    cause = ([line for line in lines if line.startswith(_ERROR_STARTS)] or lines)[-1]
    failure = json.dumps({"exit_status": exit_status, "cause": cause}, ensure_ascii=False)
    write_whole(run.failure_file, f"{failure}\n".encode())


def _read_failure(run: PlannedRun) -> tuple[int, str]:
    text = read_text(run.failure_file).strip()
    try:
        if not text.startswith("status "):
            failure = json.loads(text)
            return int(failure["exit_status"]), str(failure["cause"])
        # Earlier releases stored one line, and had no exit status for divergence.
        status, _, cause = text.removeprefix("status ").partition(": ")
        has_diverged = "failed: NaN or infinity" in cause or "failed: NonFiniteError: " in cause
        return NonFiniteError.exit_status if has_diverged else int(status), cause
    except (ValueError, LookupError, TypeError) as error:
        raise InputError(f"{run.failure_file} is damaged. Delete it and run again.") from error
