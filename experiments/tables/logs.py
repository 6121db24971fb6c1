"""Reads the logs that the tables are made from."""

import json
import subprocess
import sys
from functools import cache
from pathlib import Path

import pandas as pd

import her
from her.analysis.measures import first_success
from her.study.file import read_study
from her.study.results import Results

EXPERIMENTS = Path(__file__).resolve().parents[1]
COMMITTED = EXPERIMENTS / "results"
FRESH_EPISODES = 200
Logs = list[pd.DataFrame]  # a log for each seed, in their order


def results_so_far(study: str, folder: Path) -> Results:
    results = _load(study, folder.resolve())
    if results.logs.empty:
        raise her.InputError(f"{folder / study} has no finished run.")
    return results


def results_of(study: str, folder: Path) -> Results:
    results = results_so_far(study, folder)
    finished = results.logs["run"].nunique()
    if finished < len(results.statuses):
        planned = len(results.statuses)
        raise her.InputError(f"{folder / study} has finished {finished} of its {planned} runs.")
    return results


def by_condition(results: Results) -> dict[str, Logs]:
    """In the order of the study file."""
    groups = dict(list(results.logs.groupby("condition")))
    names = [condition.name for condition in results.study.conditions]
    return {name: by_seed(groups[name]) for name in names if name in groups}


def logs_in(*folders: Path) -> Logs:
    """For runs that are no part of a study."""
    return by_seed(her.load_runs(folders))


def by_seed(logs: pd.DataFrame) -> Logs:
    return [log for _, log in logs.groupby(["seed", "run"])]


def existing(file: Path) -> Path:
    if not file.is_file():
        raise her.InputError(f"There is no file {file}.")
    return file


def first_at(logs: Logs, level: float, column: str = "env_steps") -> list[float]:
    return [first_success(log, level, column) for log in logs]


def finals(logs: Logs) -> pd.Series:
    return pd.Series([log["success_rate"].iloc[-1] for log in logs])


def fresh_success(run: Path) -> float:
    """The score of a run's last policy on fresh episodes. It is kept beside the log."""
    kept = run / "fresh_episodes.json"
    if not kept.exists():
        command = [sys.executable, "-m", "her", "eval", str(run), "--allow-import", "--json"]
        scores = json.loads(subprocess.check_output([*command, f"--episodes={FRESH_EPISODES}"]))
        kept.write_text(json.dumps({"success_rate": scores["success_rate"]}) + "\n")
    return float(json.loads(kept.read_text())["success_rate"])


def minutes(logs: Logs) -> list[float]:
    return [log["wall_time"].iloc[-1] / 60 for log in logs]


def length(logs: Logs) -> int:
    """The steps that every run took. Episodes overshoot a budget, so this is rounded."""
    steps = int(min(log["env_steps"].iloc[-1] for log in logs))
    return round(steps, -2 if steps < 100_000 else -3)


@cache
def _load(study: str, folder: Path) -> Results:
    return Results.load(read_study(EXPERIMENTS / f"studies/{study}.toml"), folder / study)
