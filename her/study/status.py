"""How far a run of a study has come. Its settings and its log tell; no checkpoint is needed."""

import json
import math
import signal
from typing import Literal, NamedTuple

import pandas as pd

from her.analysis.loading import read_progress
from her.base.errors import InputError, NonFiniteError
from her.base.files import read_text, write_whole
from her.config.settings import Config, budget_of, experiment_of
from her.config.values import Settings, Units
from her.job.resuming import resumed_config
from her.store.folder import MANIFEST, holds_run
from her.study.plan import PlannedRun
from her.training.counters import pace_after

_ERROR_STARTS = ("error: ", "rank ")  # of the line in which `her train` says why it ends
_KILLS = (signal.SIGKILL, signal.SIGTERM, signal.SIGUSR1)
_FIRST_FORMAT_TO_OWE_UPDATES = 4


class RunStatus(NamedTuple):
    """Only a run that diverged has failed. Any other early end says nothing of its settings."""

    state: Literal["done", "failed", "unfinished", "not started"]
    fraction_done: float
    log: pd.DataFrame  # up to the condition's length
    cause: str = ""  # of its early end
    has_error: bool = False  # which would come again, as a kill would not


def status_of(run: PlannedRun) -> RunStatus:
    """Read how far a run has come. A stored run with other settings is an error."""
    config = run.config
    done = 0.0
    has_started = holds_run(run.folder)
    if has_started:
        try:
            config = resumed_config(run.folder, experiment_of(vars(config)), allow_import=False)
        except InputError as error:
            raise InputError(f"The study does not match its {run}. {error}") from error
    log = read_progress(run.folder)
    if len(log):
        has_gaps = "success_rate" not in log or log["success_rate"].isna().any()
        if has_gaps and config.n_test_rollouts:
            raise InputError(f"The log of {run.folder} needs a success_rate in every row.")
        column, length = budget_of(run.config)
        spent = log[column] / length
        if column == "env_steps" and has_started and _owes_updates(run, config):
            cycles_due = math.ceil(length / int(config.steps_per_cycle or 0))
            spent = spent.clip(upper=_cycles_in(log, Settings.of(config, Units())) / cycles_due)
        log = log[spent.shift(fill_value=0) < 1]
        done = min(1.0, spent.max())
    if done == 1:
        return RunStatus("done", done, log)
    if not run.failure_file.exists():
        return RunStatus("unfinished" if has_started else "not started", done, log)
    status, cause = _read_failure(run)
    # Python gives a signal as its negative, a shell adds 128, and MPICH gives it as it is.
    number = abs(status) % 128
    if number in _KILLS and not cause.startswith(_ERROR_STARTS):
        hint = ", as when memory runs out" if number == signal.SIGKILL else ""
        return RunStatus("unfinished", done, log, f"killed by {signal.Signals(number).name}{hint}")
    has_diverged = status == NonFiniteError.exit_status
    return RunStatus("failed" if has_diverged else "unfinished", done, log, cause, has_error=True)


def _owes_updates(run: PlannedRun, settled: Config) -> bool:
    """Whether the run goes on until it has made the cycles for its steps, which may come early."""
    written_format: int = json.loads(read_text(run.folder / MANIFEST))["format"]
    has_pace = settled.steps_per_cycle not in (None, 0, "auto")
    return has_pace and written_format >= _FIRST_FORMAT_TO_OWE_UPDATES


def _cycles_in(log: pd.DataFrame, settled: Settings) -> pd.Series:
    """The cycles up to each row. An epoch is short where a budget, since raised, ended the run."""
    updates = log["updates"] - log["updates"].shift(fill_value=0)
    fewest_a_cycle = log["env_steps"].map(lambda steps: pace_after(settled, steps).n_batches)
    epochs = log["epoch"] - log["epoch"].shift(fill_value=0)  # someone may have deleted rows
    return (updates // fewest_a_cycle).clip(upper=epochs * settled.n_cycles).cumsum()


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
