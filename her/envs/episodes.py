"""Rolls out episodes in a batch of environments, with one policy call a step for all."""

from collections.abc import Callable, Sequence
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

    def __len__(self) -> int:
        return len(self.actions)


def run_episodes(
    task: Task, envs: Sequence[Env], seeds: Sequence[int], act: Act, *, keep_infos: bool = True
) -> list[Episode]:
    """One episode for each seed, each in an environment of its own, or a row of a batched one."""
    count, layout, planes = len(seeds), task.layout, list[Array]()
    batch, action_type = batch_of(envs, layout, planes, keep_infos), envs[0].action_space.dtype
    states = np.zeros((task.horizon + 1, count, layout.state_size))
    actions = np.zeros((task.horizon, count, layout.action_size), np.float32)
    rewards = np.zeros((task.horizon, count), np.float32)
    successes = np.full((task.horizon, count), np.nan)
    infos = np.empty((task.horizon, count), object) if keep_infos else None
    lengths, terminations = np.full(count, task.horizon), np.zeros(count, bool)

    states[0], running = batch.reset(seeds), np.arange(count)
    for t in range(task.horizon):
        rows = running if len(running) < count else slice(None)  # a slice is faster
        actions[t, rows] = act(t, running, _finite(states[t, rows].copy(), task, "observation"))
        commands = layout.to_env_units(_finite(actions[t, rows], task, "action from the policy"))
        if layout.discrete_actions:
            actions[t, rows] = layout.from_env_units(commands)
        step = batch.step(running, commands.astype(action_type))
        states[t + 1, rows], rewards[t, rows], successes[t, rows] = step[:3]
        if infos is not None:
            infos[t, rows] = step.infos
        if step.ended.any():
            terminations[rows], lengths[running[step.ended]] = step.terminated, t + 1
            if not len(running := running[~step.ended]):
                break

    def by_episode(values: Array, what: str = "") -> Array:
        values = values[: lengths.max() + 1].swapaxes(0, 1).copy()
        return _finite(values, task, what) if what else values

    states, rewards = by_episode(states, "observation"), by_episode(rewards, "reward")
    actions, successes = by_episode(actions), by_episode(successes)
    succeeded, reported = successes > 0, ~np.isnan(successes).all(axis=1)
    return [
        Episode(
            states=states[index, : length + 1],
            actions=actions[index, :length],
            rewards=rewards[index, :length],
            successes=succeeded[index, :length],
            terminated=bool(terminations[index]),
            infos=None if infos is None else infos[:length, index].copy(),
            seed=seeds[index],
            reports_success=bool(reported[index]),
            planes=planes,
        )
        for index, length in enumerate(lengths.tolist())
    ]


def _finite(values: Array, task: Task, what: str) -> Array:
    if not np.isfinite(values).all():
        raise NonFiniteError(f"NaN or infinity in an episode of {task.name}: in the {what}.")
    return values
