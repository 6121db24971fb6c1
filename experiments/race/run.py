"""Times her, Stable-Baselines3 and SBX until they solve a task, each on one core.

    python experiments/race/run.py [TASK ...] [-o FOLDER]

her runs on three seeds. Every setting of the peers then gets the first seed, and up to 15 times
her's median time. The fastest setting of each library gets the other two, if any has finished.
Runs are kept, so the command goes on where it stopped. It needs the `benchmark` extra.
"""

import argparse
import math
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

sys.path[0] = str(Path(__file__).resolve().parents[1])
for _pool in ("OMP", "OPENBLAS", "MKL"):
    os.environ[f"{_pool}_NUM_THREADS"] = "1"

import numpy as np  # noqa: E402
import pandas as pd  # noqa: E402

import her  # noqa: E402
from her.envs.episodes import success_in  # noqa: E402
from race.learners import LEARNERS, TASKS, Act, peers_by_library  # noqa: E402
from race.logs import SEEDS, TIMES_HERS, log_path, seconds_to_level  # noqa: E402

_EPISODES = 50
_EPISODES_AT_ONCE = 10
_SECONDS_FOR_HER = 600


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", help=f"any of {', '.join(TASKS)}; all if none")
    parser.add_argument("-o", "--output", type=Path, default=Path("runs/peers"))
    parser.add_argument("--one", nargs=3, help=argparse.SUPPRESS)  # a learner, a seed, its seconds
    arguments = parser.parse_args()
    if not set(arguments.tasks) <= set(TASKS):
        parser.error(f"the tasks are {', '.join(TASKS)}")
    if arguments.one:
        learner, seed, seconds = arguments.one
        log = train(arguments.tasks[0], learner, int(seed), float(seconds))
        log.to_csv(log_path(arguments.output, arguments.tasks[0], learner, int(seed)), index=False)
        return
    # JAX would take every core.
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    for task in arguments.tasks or TASKS:
        race(task, arguments.output)


def race(task: str, folder: Path) -> None:
    def time_of(learner: str, seed: int, seconds: float) -> float:
        path = log_path(folder, task, learner, seed)
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            command = [sys.executable, __file__, task, f"--output={folder}", "--one", learner]
            subprocess.run(
                [*command, str(seed), str(seconds)], check=True, stdout=subprocess.DEVNULL
            )
        taken = seconds_to_level(pd.read_csv(path))
        print(f"{task}, {learner}, seed {seed}: {taken:.1f} s", flush=True)
        return taken

    hers = np.median([time_of("her", seed, _SECONDS_FOR_HER) for seed in SEEDS])
    limit = TIMES_HERS * min(float(hers), _SECONDS_FOR_HER)
    for names in peers_by_library(task).values():
        times = {name: time_of(name, SEEDS[0], limit) for name in names}
        best = min(times, key=times.__getitem__)
        for seed in SEEDS[1:] if math.isfinite(times[best]) else ():
            time_of(best, seed, limit)


def train(task_name: str, learner_name: str, seed: int, seconds: float) -> pd.DataFrame:
    """Train until the level is reached or the time is up. Imports and evaluations do not count."""
    task = TASKS[task_name]
    learner = LEARNERS[learner_name]
    learner.prepare()
    envs = [her.make_env(task.env_name) for _ in range(_EPISODES_AT_ONCE)]
    rows: list[dict[str, float]] = []
    uncounted = time.process_time()

    def check(steps: int, policy: Callable[[], Act]) -> bool:
        nonlocal uncounted
        paused_at = time.process_time()
        spent = paused_at - uncounted
        success = _success_rate(policy(), envs, task.horizon, first_seed=10**6 * seed + steps)
        rows.append({"env_steps": steps, "cpu_seconds": round(spent, 2), "success_rate": success})
        uncounted += time.process_time() - paused_at
        return spent > seconds or math.isfinite(seconds_to_level(pd.DataFrame(rows)))

    learner.train(task, seed, check)
    return pd.DataFrame(rows)


def _success_rate(act: Act, envs: list[her.Env], horizon: int, first_seed: int) -> float:
    """No episode of these tasks ends before its horizon."""
    successes = []
    for first in range(first_seed, first_seed + _EPISODES, len(envs)):
        seen = [env.reset(seed=seed)[0] for seed, env in enumerate(envs, first)]
        for _ in range(horizon):
            actions = act({key: np.array([one[key] for one in seen]) for key in seen[0]})
            steps = [env.step(action) for env, action in zip(envs, actions, strict=True)]
            seen = [step[0] for step in steps]
        successes += [success_in(info) for *_, info in steps]
    return float(np.mean(successes))


if __name__ == "__main__":
    main()
