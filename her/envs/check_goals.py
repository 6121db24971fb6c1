"""The part of the start-up check that decides how rewards and endings are recomputed."""

import dataclasses
import pickle
from typing import Literal, NamedTuple

import numpy as np

from her.base.arrays import Array
from her.base.errors import InputError
from her.base.notices import notice
from her.base.seeding import Purpose, stream
from her.envs.episodes import Episode, judge_success
from her.envs.goal_functions import CallStyle, GoalFunction, InfoNeededError
from her.envs.make import Env
from her.envs.reward_audit import Pairs
from her.envs.task import Task

_Name = Literal["compute_reward", "compute_terminated"]
# Enough to catch a function that is wrong on one hindsight goal in a hundred.
_PAIRS_OF_EACH_KIND = 600
_MEMORY_PER_PICKLED_BYTE = 3


class _Finding(NamedTuple):
    style: CallStyle
    reads_info: bool
    results: Array


def check_goal_functions(task: Task, env: Env, episodes: list[Episode]) -> Task:
    """The task, with the way to call its goal functions."""
    if not env.has_wrapper_attr("compute_reward"):
        raise InputError(f"{task.name} has no compute_reward(achieved_goal, desired_goal, info).")
    before = np.concatenate([episode.states[:-1] for episode in episodes])
    after = np.concatenate([episode.states[1:] for episode in episodes])
    infos = np.concatenate([episode.infos for episode in episodes])
    # Where goals change, tasks differ in whether a step is judged by the old or the new one.
    real = [
        Pairs(after[:, task.layout.achieved], states[:, task.layout.desired], infos)
        for states in (before, after)
    ]
    trial = _with_hindsight_goals(real[0])

    try:
        reward = _find_style(task, env, "compute_reward", trial)
    except NotImplementedError as error:
        raise InputError(f"{task.name} does not implement compute_reward.") from error

    ending = _find_ending_style(task, env, trial)
    if ending:
        went_on = np.concatenate(
            [(np.arange(len(one)) < len(one) - 1) | (not one.terminated) for one in episodes]
        )
        function = GoalFunction(env, task.layout, "compute_terminated", ending.style)
        if (np.logical_and(*(function(*pairs) for pairs in real)) & went_on).any():
            raise InputError(f"{task.name}'s compute_terminated is true where its step goes on.")

    if reward.style == "rows":
        notice(f"{task.name}'s compute_reward fails or errs on batches, so it gets single rows.")
    reads_info = reward.reads_info or (ending is not None and ending.reads_info)
    info_bytes = _MEMORY_PER_PICKLED_BYTE * max(len(pickle.dumps(info)) for info in infos)
    task = dataclasses.replace(
        task,
        reward_style=reward.style,
        termination_style=ending.style if ending else None,
        info_bytes=info_bytes if reads_info else 0,
    )
    for episode in episodes if task.success_key is None else ():
        judge_success(task, env, episode)
    return task


def _with_hindsight_goals(real: Pairs) -> Pairs:
    """Steps paired with their own goals, with goals from just after, from anywhere, and reached."""
    rng = stream(0, Purpose.TASK_CHECK)
    count = len(real.achieved)
    steps, anywhere = rng.integers(count, size=(2, _PAIRS_OF_EACH_KIND))
    soon = np.minimum(steps + rng.integers(1, 10, len(steps)), count - 1)
    goals = [real.desired[steps], *(real.achieved[other] for other in (soon, anywhere, steps))]
    rows = np.tile(steps, len(goals))
    return Pairs(real.achieved[rows], np.concatenate(goals), real.infos[rows])


def _find_ending_style(task: Task, env: Env, trial: Pairs) -> _Finding | None:
    if not env.has_wrapper_attr("compute_terminated"):
        return None
    try:
        finding = _find_style(task, env, "compute_terminated", trial)
    except NotImplementedError:
        return None
    return finding if finding.results.any() else None


def _find_style(task: Task, env: Env, name: _Name, trial: Pairs) -> _Finding:
    """Batches if they give what single rows give, and rows otherwise."""
    by_rows, by_batches = (
        GoalFunction(env, task.layout, name, "rows"),
        GoalFunction(env, task.layout, name, "batches"),
    )
    rows, batch = _attempt(by_rows, trial), _attempt(by_batches, trial)
    if isinstance(rows, _Finding):
        agree = isinstance(batch, _Finding) and _close(batch.results, rows.results).all()
        found = batch if agree and isinstance(batch, _Finding) else rows
    elif isinstance(batch, _Finding):
        found = batch
    elif isinstance(rows, NotImplementedError):
        raise rows
    else:
        hint = " Only plain data in step's info is passed on." if isinstance(rows, KeyError) else ""
        raise InputError(
            f"{task.name}'s {name}(achieved_goal, desired_goal, info) fails on one step and on a "
            f"batch: {type(rows).__name__}: {rows}.{hint}"
        ) from rows
    if not np.isfinite(found.results).all():
        raise InputError(f"{task.name}'s {name} gives NaN or infinity for some hindsight goals.")
    return found


def _attempt(function: GoalFunction, trial: Pairs) -> _Finding | Exception:
    try:
        try:
            return _Finding(function.style, False, function(trial.achieved, trial.desired, None))
        except (InfoNeededError, TypeError, AttributeError):
            return _Finding(function.style, True, function(*trial))
    except Exception as error:  # the task's own code: any error means "not this way"
        return error


def _close(left: Array, right: Array) -> Array:
    return np.isclose(left, right, rtol=1e-4, atol=1e-5 * np.abs(right).max())
