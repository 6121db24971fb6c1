"""Rolls out episodes in several environments in lock-step, with one policy call a step for all."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from her.base.arrays import Array
from her.base.errors import NonFiniteError
from her.envs.building.make import Env
from her.envs.task import Task

# From the step number, the episodes still running and their states, to their actions in [-1, 1].
Act = Callable[[int, list[int], Array], Array]


@dataclass(frozen=True)
class Episode:
    """T steps, and the T + 1 states around them."""

    states: Array
    actions: Array
    rewards: Array
    successes: Array
    terminated: bool  # by the task; a time limit is no termination
    infos: Array | None = None
    seed: int = 0  # of its reset
    reports_success: bool = True  # some step's `info` said whether it succeeded
    chosen_goal: Array | None = None  # what it pursued, if a plugin replaced the task's goal

    def __len__(self) -> int:
        return len(self.actions)


def run_episodes(
    task: Task, envs: Sequence[Env], seeds: Sequence[int], act: Act, *, keep_infos: bool = True
) -> list[Episode]:
    """One episode for each seed, each in an environment of its own."""
    count, layout = len(seeds), task.layout
    states = np.empty((task.horizon + 1, count, layout.state_size))
    actions = np.empty((task.horizon, count, layout.action_size), np.float32)
    rewards = np.zeros((task.horizon, count), np.float32)
    successes = np.full((task.horizon, count), np.nan)
    infos = np.empty((task.horizon, count), object) if keep_infos else None
    lengths, terminations = [task.horizon] * count, [False] * count
    action_type = envs[0].action_space.dtype

    for index, seed in enumerate(seeds):
        states[0, index] = layout.state_of(envs[index].reset(seed=seed)[0])
    running = list(range(count))
    for t in range(task.horizon):
        actions[t, running] = act(t, running, _finite(states[t, running], task, "observation"))
        chosen = _finite(actions[t, running], task, "action from the policy")
        commands = layout.to_env_units(chosen).astype(action_type)
        for index, command in zip(running.copy(), commands, strict=True):
            observation, reward, terminated, truncated, info = envs[index].step(command)
            states[t + 1, index] = layout.state_of(observation)
            rewards[t, index : index + 1] = reward
            successes[t, index : index + 1] = info.get("is_success", info.get("success", np.nan))
            if infos is not None:
                infos[t, index] = plain_info(info)
            if terminated or truncated:
                lengths[index], terminations[index] = t + 1, bool(terminated)
                running.remove(index)
        if not running:
            break

    return [
        Episode(
            states=_finite(states[: length + 1, index].copy(), task, "observation"),
            actions=actions[:length, index].copy(),
            rewards=_finite(rewards[:length, index].copy(), task, "reward"),
            successes=successes[:length, index] > 0,
            terminated=terminations[index],
            infos=None if infos is None else infos[:length, index].copy(),
            seed=seeds[index],
            reports_success=not np.isnan(successes[:length, index]).all(),
        )
        for index, length in enumerate(lengths)
    ]


def plain_info(value: Any) -> Any:
    """A copy of what a checkpoint can hold: numbers, text, arrays, and their nests."""
    if isinstance(value, Mapping):
        kept = ((key, x) for key, x in value.items() if isinstance(key, str) and _is_plain(x))
        return {key: plain_info(one) for key, one in kept}
    if isinstance(value, list | tuple):
        return [plain_info(item) for item in value]
    return value.copy() if isinstance(value, np.ndarray) else value


def _is_plain(value: Any) -> bool:
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.kind in "biuf"
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    return value is None or isinstance(value, bool | int | float | str | Mapping)


def _finite(values: Array, task: Task, what: str) -> Array:
    if not np.isfinite(values).all():
        raise NonFiniteError(f"NaN or infinity in an episode of {task.name}: in the {what}.")
    return values
