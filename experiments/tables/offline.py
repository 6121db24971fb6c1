"""The tables of docs/results/offline.md."""

import json
from pathlib import Path
from statistics import median

import pandas as pd

import her
from tables.cells import percentages, table
from tables.logs import by_condition, finals, minutes, results_of

_OGBENCH_GOALS = {"task_id": [1, 2, 3, 4, 5]}
_EPISODES = 250  # over all goals
_LEARNERS = {
    "iql": "IQL without the additions",
    "cloning": "[Cloning](../../experiments/ideas/cloning.py)",
    "cloning-final": "Cloning",
}


def datasets(folder: Path) -> str:
    results = results_of("offline", folder)
    logs = by_condition(results)
    runs = results.study.runs(folder / "offline")
    rows = []
    for condition in results.study.conditions:
        config = condition.config
        scores = pd.DataFrame(scores_of(run.folder) for run in runs if run.condition == condition)
        row = [
            f"`{Path(str(config.dataset)).stem.removesuffix('-v0')}`",
            f"{config.total_updates:,}",
            _mean_and_seeds(scores["alone"]),
            _mean_and_seeds(scores["guided"]) if "guided" in scores else "they stay off",
            f"{median(minutes(logs[condition.name])):.0f}",
        ]
        rows.append(row)
    return table(["dataset", "updates", "the learner alone", "with waypoints", "minutes"], rows)


def simpler_learners(folder: Path) -> str:
    results = results_of("logged_push", folder)
    logs = by_condition(results)
    rows = []
    for condition in results.study.conditions:
        strategy = condition.config.replay_strategy
        goals = "none" if strategy == "none" else f"`{strategy}`"
        rows.append([_LEARNERS[condition.name], goals, percentages(finals(logs[condition.name]))])
    return table(["learner", "hindsight goals", "success"], rows)


def scores_of(run: Path) -> dict[str, float]:
    """The success of a run's last policy, without and with any waypoints. It is kept by the log."""
    kept = run / "fresh_episodes.json"
    if not kept.exists():
        scores = {"alone": _success(run, waypoints=False)}
        if her.load_policy(run).waypoints:
            scores["guided"] = _success(run, waypoints=True)
        kept.write_text(json.dumps(scores) + "\n")
    return dict(json.loads(kept.read_text()))


def _success(run: Path, *, waypoints: bool) -> float:
    sweep = _OGBENCH_GOALS if "ogbench" in her.load_policy(run).env_name else None
    episodes = _EPISODES // len(sweep["task_id"]) if sweep else _EPISODES
    played = her.evaluate(run, None, episodes, sweep=sweep, waypoints=waypoints, allow_import=True)
    return float(played["success"].mean())


def _mean_and_seeds(rates: pd.Series) -> str:
    return f"**{rates.mean(skipna=False):.0%}** ({percentages(rates)})"


TABLES = [datasets, simpler_learners]
