"""Rolls out episodes in a batch of environments, with one policy call a step for all."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field

import numpy as np

from her.base.arrays import Array
from her.base.errors import NonFiniteError
from her.envs.batches import batch_of
from her.envs.building.make import Env
from her.envs.task import Task

# From the step number, the episodes still running and their states, to their actions in [-1, 1].
Act = Callable[[int, Array, Array], Array]


@dataclass(frozen=True)
class Episode:
    """An episode of T steps.

    `states` is (T + 1, state size) and `actions` is (T, actions). `rewards`, `successes` and
    `infos` have T entries.
    """

    states: Array
    actions: Array
    rewards: Array
    successes: Array
    terminated: bool  # by the task; a time limit is no termination
    infos: Array | None = None
    seed: int = 0  # of its reset
    reports_success: bool = True  # some step's `info` said whether it succeeded
    chosen_goal: Array | None = None  # what it pursued, if a plugin replaced the task's goal
    planes: Sequence[Array] = field(default=(), repr=False)  # keeps its images in memory
    inner_success: bool | None = None  # whether the task beneath a GoalWrapper ended in success
    was_interrupted: bool = False  # by an exception of the task

    @property
    def has_failed(self) -> bool:
        """Whether the task terminated it, and not for a success."""
        return bool(self.terminated and not (self.successes[-1] or self.inner_success))

    def __len__(self) -> int:
        return len(self.actions)


def run_episodes(
    task: Task,
    envs: Sequence[Env],
    seeds: Sequence[int],
    act: Act,
    *,
    keep_infos: bool = True,
    salvage: Callable[[list[Episode]], None] | None = None,
) -> list[Episode]:
    """One episode for each seed, each in an environment of its own, or a row of a batched one.

    If a step raises, `salvage` first gets the episodes as far as they have come.
    """
    count, layout, planes = len(seeds), task.layout, list[Array]()
    batch, action_type = batch_of(envs, layout, planes, keep_infos), envs[0].action_space.dtype
    states = np.zeros((task.horizon + 1, count, layout.state_size))
    actions = np.zeros((task.horizon, count, layout.action_size), np.float32)
    rewards = np.zeros((task.horizon, count), np.float32)
    successes = np.full((task.horizon, count), np.nan)
    infos = np.empty((task.horizon, count), object) if keep_infos else None
    lengths, terminations = np.full(count, task.horizon), np.zeros(count, bool)
    inner_successes = np.full(count, np.nan)

    def episodes(interrupted: Collection[int] = ()) -> list[Episode]:
        def by_episode(values: Array) -> Array:
            return values[: lengths.max() + 1].swapaxes(0, 1).copy()

        seen = _finite(by_episode(states), task, "observation")
        earned = _finite(by_episode(rewards), task, "reward")
        taken, reports = by_episode(actions), by_episode(successes)
        succeeded, reported = reports > 0, np.asarray(~np.isnan(reports).all(axis=1))
        inner = np.where(terminations & ~np.isnan(inner_successes), inner_successes > 0, None)  # type: ignore[call-overload]
        return [
            Episode(
                states=seen[index, : length + 1],
                actions=taken[index, :length],
                rewards=earned[index, :length],
                successes=succeeded[index, :length],
                terminated=bool(terminations[index]),
                infos=None if infos is None else infos[:length, index].copy(),
                seed=seeds[index],
                reports_success=bool(reported[index]),
                planes=planes,
                inner_success=inner[index],
                was_interrupted=index in interrupted,
            )
            for index, length in enumerate(lengths.tolist())
        ]

    states[0], running = batch.reset(seeds), np.arange(count)
    for t in range(task.horizon):
        rows = running if len(running) < count else slice(None)  # a slice is faster
        actions[t, rows] = act(t, running, _finite(states[t, rows].copy(), task, "observation"))
        commands = layout.to_env_units(_finite(actions[t, rows], task, "action from the policy"))
        if layout.discrete_actions or layout.action_range:  # store what the task really got
            actions[t, rows] = layout.from_env_units(commands)
        try:
            step = batch.step(running, commands.astype(action_type))
        except Exception:
            if salvage and t:
                lengths[running] = t
                salvage(episodes(interrupted=set(running.tolist())))
            raise
        states[t + 1, rows], rewards[t, rows], successes[t, rows] = step[:3]
        if infos is not None:
            infos[t, rows] = step.infos
        if step.ended.any():
            terminations[rows], lengths[running[step.ended]] = step.terminated, t + 1
            inner_successes[rows] = step.inner_successes
            if not len(running := running[~step.ended]):
                break
    return episodes()


def _finite(values: Array, task: Task, what: str) -> Array:
    if not np.isfinite(values).all():
        raise NonFiniteError(f"NaN or infinity in an episode of {task.name}: in the {what}.")
    return values
