"""How far a run of a study has come. Its settings and its log tell; no checkpoint is needed."""

from typing import Literal, NamedTuple

import pandas as pd

from her.analysis.progress_file import read_progress
from her.base.errors import InputError
from her.base.files import read_text
from her.config.settings import experiment_of
from her.job.resuming import resumed_config
from her.store.folder import PROGRESS, holds_run
from her.study.plan import PlannedRun


class Standing(NamedTuple):
    status: Literal["done", "failed", "unfinished", "not started"]
    share_done: float
    log: pd.DataFrame  # up to the study's budget
    cause: str = ""  # of a failure


def standing_of(run: PlannedRun) -> Standing:
    config, log, share = run.config, pd.DataFrame(), 0.0
    if holds_run(run.folder):
        try:
            resumed_config(run.folder, experiment_of(vars(config)), allow_import=False)
        except InputError as error:
            raise InputError(f"The study does not match its {run}. {error}") from error
    if (run.folder / PROGRESS).exists() and not (log := read_progress(run.folder / PROGRESS)).empty:
        budget = config.total_steps or config.n_epochs
        spent = log["env_steps" if config.total_steps else "epoch"]
        log = log[spent.shift(fill_value=0) < budget]
        share = min(1.0, spent.max() / budget)
    if share == 1:
        return Standing("done", share, log)
    if run.failure_file.exists():
        return Standing("failed", share, log, read_text(run.failure_file).strip())
    return Standing("unfinished" if holds_run(run.folder) else "not started", share, log)
