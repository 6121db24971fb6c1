"""The tables of experiments/README.md, whose costs are the wall times of the logs."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import her
from tables.cells import table
from tables.logs import minutes


class Part(NamedTuple):
    question: str
    command: str
    logs: str  # a pattern for their files, within the folder of results


def sum_or_mean(folder: Path) -> str:
    questions = {
        "fast_sum_vs_mean": "Does the mean learn Push more slowly than the sum?",
        "high_epsilon": "Does it where Adam's epsilon matters most?",
        "sum_vs_mean_reach": "Does it on Reach, under Adam and under SGD?",
        "fast_rates": "Should the learning rate grow with the workers?",
        "large_batch": "Does a batch of 2,048 let one worker solve Push?",
        "one_worker_claims": "Does one worker fail on Push, and what cures it?",
        "sum_vs_mean": "Do the sum and the mean differ in long runs of the reference settings?",
        "single_process": "Does one worker catch up in such runs?",
    }
    parts = [
        Part(question, f"python experiments/sum_vs_mean/run.py {name}", _below(name))
        for name, question in questions.items()
    ]
    parts.append(_study("Which learning rate does SGD get?", "sgd_pilot"))
    parts.append(_study("Which other learning rate does one worker get?", "single_process_pilot"))
    return _costs(folder, parts)


def presets(folder: Path) -> str:
    parts = [
        _study("How soon does the tuned preset learn each task?", "tuned"),
        _study("And tasks that take up to an hour?", "tuned_long"),
        _study("What is each of its additions worth?", "tuned_ablations"),
        _preset("Did its release do better where cuts could hurt?", "release.sh", "release"),
        _study("Does it need more steps on more workers?", "tuned_workers"),
        _study("Does it learn tasks that a wrapper gives goals?", "worked_tasks"),
        _preset("How soon does the fast preset learn Push?", "fast.sh push", "fast/push"),
        _preset("And PickAndPlace?", "fast.sh pick-and-place", "fast/pick-and-place"),
        _preset("And Slide?", "fast.sh slide", "fast/slide"),
        _preset("What is each of its additions worth?", "fast.sh variations", "fast/variations"),
        _preset("How soon does plain HER learn Reach and Push?", "reference.sh", "reference"),
        _preset("Does it learn tasks of other libraries?", "other_tasks.sh", "other-tasks"),
        _preset("What do demonstrations add to it?", "demos.sh", "demos"),
    ]
    return _costs(folder, parts)


def wider(folder: Path) -> str:
    parts = [
        _study("Does it learn Reach from a camera?", "camera_reach"),
        _study("And Push?", "camera_push"),
        _study("How many bits can it flip, with and without hindsight?", "bit_flipping"),
        _study("Does it learn in batched simulators?", "batched"),
        _study("Does it learn from logged episodes alone?", "offline"),
        _study("Do simpler learners?", "logged_push"),
        Part(
            "Do logs save steps in the task?",
            "python experiments/wider/logs_to_task.py START SEED",
            "logs_to_task/*.csv",
        ),
        _study("What do demonstrations add?", "tuned_demos"),
        _study("And cloning discrete ones?", "discrete_demos"),
        _study("What do a history and a memory add?", "memory"),
        _peer("Does Stable-Baselines3 learn Reach from a camera?", "camera"),
        _peer("Does it flip 30 bits?", "bits30"),
        _peer("And 50?", "bits50"),
    ]
    return _costs(folder, parts)


def learners(folder: Path) -> str:
    parts = [
        _study("Do DDPG, TD3 and SAC differ on Reach?", "algorithms_reach"),
        _study("And on Push?", "algorithms_push"),
        _study("Does one of four published ideas learn Push much sooner?", "ideas"),
    ]
    return _costs(folder, parts)


def _study(question: str, name: str) -> Part:
    return Part(question, f"experiments/study.sh {name}", _below(name))


def _preset(question: str, script: str, name: str) -> Part:
    return Part(question, f"experiments/presets/{script}", _below(name))


def _peer(question: str, task: str) -> Part:
    command = f"python experiments/wider/peers.py {task} SEED"
    return Part(question, command, f"stable_baselines3/{task}-seed*.csv")


def _below(name: str) -> str:
    return f"{name}/**/progress.csv"


def _costs(folder: Path, parts: list[Part]) -> str:
    rows = []
    for part in parts:
        times = minutes([pd.read_csv(file) for file in folder.glob(part.logs)])
        if not times:
            raise her.InputError(f"There is no file {folder / part.logs}.")
        costs = [len(times), f"{np.median(times):.1f}", f"{sum(times) / 60:.1f}"]
        rows.append([part.question, f"`{part.command}`", *costs])
    return table(["question", "command", "runs", "median minutes of a run", "hours in all"], rows)


TABLES = [sum_or_mean, presets, wider, learners]
