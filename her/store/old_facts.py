"""Finds the facts about a run's task that older formats did not write down, in its other files."""

from contextlib import suppress
from pathlib import Path

import numpy as np

from her.base.arrays import State
from her.base.errors import InputError
from her.config.settings import Config
from her.store.checkpoint import has_checkpoint, read_part
from her.store.policy_file import read_policy


def completed_facts(folder: Path, config: Config, facts: State) -> State:
    """Add what a resume needs. Before format 3, only the networks showed a run's inputs."""
    task = facts["task"]
    inputs = facts.get("inherited_inputs")
    if (
        "image_bytes" not in task
        and (config.demos or task["image_axes"])
        and has_checkpoint(folder)
    ):
        task |= _shown_by(read_part(folder, "worker-0")["buffer"])
    if "sees_achieved_goal" in task:
        return facts
    with suppress(InputError):  # a resume rewrites a damaged policy
        policy = read_policy(folder)
        inputs = {"taken": policy.inputs.columns, "differences": policy.inputs.differences}
        task = {"spaces": policy.layout.as_stored(), **task}
    sees_achieved_goal = False
    if not inputs and "spaces" in task and has_checkpoint(folder):
        count = len(read_part(folder, "shared")["replica"]["normalizer"]["totals"]) // 2
        blocks = 1 + (config.goal_offset and not config.offset_only)
        sees_achieved_goal = count > task["spaces"]["observation"] + blocks * task["spaces"]["goal"]
    task = {**task, "sees_achieved_goal": sees_achieved_goal}
    return {**facts, "task": task, "inherited_inputs": inputs}


def _shown_by(buffer: State) -> State:
    """The facts about a task that format 3 did not keep, from one of its replay buffers."""
    residuals = np.asarray(buffer["notes"].get("reward residual", 0.0))
    pixel_bytes = sum(np.asarray(chunk).nbytes for chunk in buffer.get("planes", ()))
    return {
        "residual_range": [float(residuals.min(initial=0)), float(residuals.max(initial=0))],
        "image_bytes": pixel_bytes // max(buffer["counts"][-1], 1),
    }
