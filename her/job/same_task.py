"""What a run keeps of its task, so that it goes on only with the same one, in the same units."""

import dataclasses
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import numpy as np

from her.base.arrays import State
from her.base.errors import InputError
from her.envs.check_rewards import rewards_along
from her.envs.layout import Layout
from her.envs.scales import Scales
from her.envs.task import Task
from her.store.folder import LATEST_POLICY
from her.store.manifest import read_manifest
from her.store.policy_file import read_policy


def facts_of(task: Task) -> State:
    assert task.reward_facts
    outline = {"spaces": _spaces(task.layout), "horizon": task.horizon}
    return {"task": outline | task.reward_facts.signature, "scales": vars(task.scales)}


def as_stored(task: Task, folder: Path) -> tuple[Task, dict[str, Any] | None]:
    """The task with the run's scales, and the run's inputs if the task alone cannot give them."""
    _, facts = read_manifest(folder)
    stored, inputs, now = (
        facts.get("task", {}),
        facts.get("inherited_inputs"),
        facts_of(task)["task"],
    )
    if (folder / LATEST_POLICY).exists() and "scales" not in facts:
        with suppress(InputError):  # a resume mends a damaged policy
            policy = read_policy(folder)
            stored = stored or {"spaces": _spaces(policy.layout)}  # all that format 1 has
            inputs = {"taken": policy.inputs.columns, "differences": policy.inputs.differences}
    changes = [
        f"its {name} went from {stored[name]} to {now[name]}"
        for name in ("spaces", "horizon")
        if stored.get(name, now[name]) != now[name]
    ]
    if not changes and "rewards" in stored and not _pays_alike(task, stored, now):
        changes.append("it pays other rewards")
    if changes:
        raise InputError(
            f"{task.name} has changed since {folder} was trained: {changes[0]}. The replay buffer "
            f"holds the old task, so start a new run with --init-from {folder}."
        )
    return dataclasses.replace(task, scales=Scales(**facts.get("scales", {}))), inputs


def _spaces(layout: Layout) -> dict[str, Any]:
    sizes = {"observation": layout.observation_size, "goal": layout.goal_size}
    return {**sizes, "action_low": [*layout.action_low], "action_high": [*layout.action_high]}


def _pays_alike(task: Task, stored: State, now: State) -> bool:
    assert task.reward_facts
    # A new simulator, or a new her, plays the check's steps otherwise, and then they say nothing.
    if stored["steps"] == now["steps"] and not np.allclose(stored["paid"], now["paid"], 1e-3, 0):
        return False
    if task.reads_info and stored["steps"] != now["steps"]:
        return True
    with closing(task.build()) as env:
        env.reset(seed=0)
        ends, infos = np.array(stored["line"]), task.reward_facts.witnesses.infos
        rewards = rewards_along(task, env, ends[0], ends[1], infos[0])
    return np.allclose(rewards, stored["rewards"], 1e-3, 1e-4 * task.reward_facts.size)
