"""The tables of docs/results/wider.md."""

from pathlib import Path

import pandas as pd

import her
from her.study.plan import Condition
from tables.benchmark import Benchmark
from tables.cells import listed, percentages, span, table, thousands
from tables.logs import Logs, by_condition, finals, first_at, length, minutes, results_of

BENCHMARK = "benchmark-wider-zen3.txt"
SIMULATORS = {
    "envpool": "[envpool's parking](../../experiments/tasks/envpool_parking.py)",
    "mjx": "[An arm in MJX](../../experiments/tasks/mjx_reacher.py)",
}
DEMONSTRATIONS = {
    "20-shown, PickAndPlace": ("PickAndPlace", "20 successes of the shipped policy"),
    "without, ThreeLinks": (
        "[Three links](../../experiments/tasks/three_links.py), which ends on success",
        "none",
    ),
    "20-demos, ThreeLinks": ("", "20 of a scripted controller"),
    "300-demos, ThreeLinks": ("", "300 of the same"),
}


def cameras(folder: Path) -> str:
    reach = results_of("camera_reach", folder)
    push = results_of("camera_push", folder)
    tasks = {condition.task: condition for condition in reach.study.conditions}
    logs = {task: by_condition(reach)[condition.name] for task, condition in tasks.items()}
    peer = _printed_logs(folder, "stable_baselines3/camera")
    rows = [
        _camera_row("Reach, with a goal vector", tasks["goal-vector"], logs["goal-vector"]),
        _camera_row("The same with Stable-Baselines3", tasks["goal-vector"], peer),
        _camera_row("Reach, with a goal image", tasks["goal-image"], logs["goal-image"]),
        _camera_row(
            "Push, with a goal vector", push.study.conditions[0], by_condition(push)["tuned"]
        ),
    ]
    steps = "thousand steps (-: not within the budget)"
    header = ["task", "the critic sees", "level", steps, "budget", "success at the end", "minutes"]
    return table(header, rows)


def frames(folder: Path) -> str:
    buffer, peak = Benchmark(folder / BENCHMARK).figures("Resident memory for", "in the buffer")
    return (
        f"A replay buffer with 100,000 distinct frames of 64x64x3 takes {buffer:.2f} times their "
        f"bytes, and {peak:.2f} times while it writes a checkpoint."
    )


def bit_flipping(folder: Path) -> str:
    results = results_of("bit_flipping", folder)
    logs = by_condition(results)
    rows = []
    for condition in results.study.conditions:
        if condition.method != "hindsight":
            continue
        bits = condition.task
        peer = f"stable_baselines3/bits{bits}"
        has_peer = bits in ("30", "50")
        row = [
            bits,
            f"{condition.config.total_steps:,}",
            thousands(first_at(logs[condition.name], 0.9), digits=2),
            percentages(finals(logs[condition.name])),
            percentages(finals(logs[f"none, {bits}"])),
            percentages(finals(_printed_logs(folder, peer))) if has_peer else "",
        ]
        rows.append(row)
    header = ["bits", "budget", "thousand steps to 90%", "success at the end", "without hindsight"]
    return table([*header, "Stable-Baselines3 with HER"], rows)


def collecting(folder: Path) -> str:
    benchmark = Benchmark(folder / BENCHMARK)
    rounds = benchmark.all_medians("A round of", "times the actor and the task alone")
    rows = [
        [f"`{preset}`", f"{ratio:.2f} times"]
        for preset, ratio in zip(("reference", "tuned"), rounds, strict=True)
    ]
    return table(["preset", "time of a round, against the actor and the task alone"], rows)


def batched_simulators(folder: Path) -> str:
    results = results_of("batched", folder)
    rows = []
    for condition in results.study.conditions:
        logs = by_condition(results)[condition.name]
        stored = her.load_runs(folder / "batched" / f"tuned_{condition.task}")
        environments = stored["episodes_per_worker"].iloc[0]
        steps = listed((count / 1000 for count in first_at(logs, 0.9)), ".0f")
        seconds = listed(first_at(logs, 0.9, "wall_time"), ".0f")
        rows.append([SIMULATORS[condition.task], environments, steps, seconds, _ending(logs)])
    header = ["simulator", "environments for each worker", "thousand steps to 90%"]
    return table([*header, "seconds to 90%", "success at the end"], rows)


def logs_to_the_task(folder: Path) -> str:
    rows = []
    for start, title in {"logs": "after the logs", "fresh": "from nothing"}.items():
        logs = _printed_logs(folder, f"logs_to_task/{start}")
        mean = pd.concat(logs).groupby(level=0).mean()
        rates = mean["success_rate"]
        row = [
            title,
            *(percentages([rate]) for rate in (rates.iloc[0], rates.min())),
            thousands(first_at([mean], 0.9)),
            thousands(first_at(logs, 0.9)),
            _ending(logs),
        ]
        rows.append(row)
    header = ["the agent starts", "success at step 0", "lowest success", "thousand steps to 90%"]
    return table([*header, "the same by seed", "success at the end, by seed"], rows)


def demonstrations(folder: Path) -> str:
    logs = by_condition(results_of("tuned_demos", folder))
    rows = [
        [*labels, thousands(first_at(logs[name], 0.9), digits=2), _ending(logs[name])]
        for name, labels in DEMONSTRATIONS.items()
    ]
    return table(["task", "demonstrations", "thousand steps to 90%", "success at the end"], rows)


def discrete_demonstrations(folder: Path) -> str:
    results = results_of("discrete_demos", folder)
    logs = by_condition(results)
    rows = []
    for condition in results.study.conditions:
        own = logs[condition.name]
        areas = percentages(log["success_rate"].mean() for log in own)
        rows.append([condition.task, condition.method, areas, _ending(own)])
    header = ["task", "the demonstrations are", "mean success over the evaluations"]
    return table([*header, "success at the end"], rows)


def _camera_row(name: str, condition: Condition, logs: Logs) -> list[str]:
    keys = condition.config.critic_keys
    sees_state = not keys or "observation" in keys
    return [
        name,
        "the state" if sees_state else "what the actor sees",
        f"{condition.level:.0%}",
        thousands(first_at(logs, condition.level)),
        f"{condition.config.total_steps:,}",
        percentages(finals(logs)),
        span(minutes(logs), ".0f"),
    ]


def _ending(logs: Logs) -> str:
    return f"{percentages(finals(logs))} at {length(logs):,} steps"


def _printed_logs(folder: Path, name: str) -> Logs:
    """What a script of wider/ printed for each seed."""
    pattern = f"{name}-seed*.csv"
    logs = [pd.read_csv(file) for file in sorted(folder.glob(pattern))]
    if not logs:
        raise her.InputError(f"There is no file {folder / pattern}.")
    return logs


TABLES = [
    cameras,
    frames,
    bit_flipping,
    collecting,
    batched_simulators,
    logs_to_the_task,
    demonstrations,
    discrete_demonstrations,
]
