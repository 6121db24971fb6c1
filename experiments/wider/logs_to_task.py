"""Does PickAndPlace need fewer steps after learning from logs? It prints the log of one run.

    python experiments/wider/logs_to_task.py {logs,fresh} SEED

`record_episodes.py` writes the logs. Every evaluation has the same 200 episodes.
"""

import argparse
import time
from typing import Any

import her

TASK = "FetchPickAndPlace-v4"
LOGS = "runs/pick-and-place-mixed.npz"
OFFLINE_UPDATES = 5_000
STEPS = {"logs": 30_000, "fresh": 60_000}
STEPS_BETWEEN_EVALUATIONS = 2_500
EPISODES = 200


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("start", choices=STEPS)
    parser.add_argument("seed", type=int)
    arguments = parser.parse_args()
    started = time.monotonic()
    due_at = 0

    def report(agent: her.Agent, metrics: dict[str, Any]) -> None:
        nonlocal due_at
        if metrics["env_steps"] >= due_at:
            due_at += STEPS_BETWEEN_EVALUATIONS
            success = agent.evaluate(EPISODES)["success"].mean()
            print(f"{metrics['env_steps']},{success},{time.monotonic() - started:.1f}", flush=True)

    dataset = LOGS if arguments.start == "logs" else None
    agent = her.Agent(TASK, verbose=False, seed=arguments.seed, dataset=dataset, n_test_rollouts=0)
    if dataset:
        agent.learn(OFFLINE_UPDATES)
    print("env_steps,success_rate,wall_time")
    report(agent, {"env_steps": 0})
    agent.learn(STEPS[arguments.start], report, dataset=None)


if __name__ == "__main__":
    main()
