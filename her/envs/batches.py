"""The two things that the rollout loop can step: plain environments, or a batched simulator."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from her.base.arrays import Array
from her.envs.building.make import Env
from her.envs.building.nests import row_of
from her.envs.building.vector import Batched, batched_in
from her.envs.spaces.layout import Layout

INNER_SUCCESS = "inner_success"  # in `info`: the report of the task beneath a GoalWrapper


class Step(NamedTuple):
    """A row for each episode that was running."""

    states: Array
    rewards: Array
    successes: Array  # NaN where `info` does not say
    terminated: Array
    ended: Array  # terminated or truncated
    inner_successes: Array  # of the task beneath a GoalWrapper, where it terminated and said so
    infos: list[Any]  # empty unless they are kept


@dataclass
class _SideBySide:
    envs: Sequence[Env]
    layout: Layout
    planes: list[Array]
    keeps_infos: bool

    def reset(self, seeds: Sequence[int]) -> Array:
        first = (env.reset(seed=seed)[0] for env, seed in zip(self.envs, seeds, strict=False))
        return np.array([self.layout.state_of(one, self.planes) for one in first])

    def step(self, running: Array, commands: Array) -> Step:
        count = len(running)
        states = np.empty((count, self.layout.state_size))
        rewards, successes, inner_successes = np.empty((3, count))
        (terminated, ended), infos = np.empty((2, count), bool), []
        for row, (index, command) in enumerate(zip(running.tolist(), commands, strict=True)):
            observation, reward, is_terminal, is_truncated, info = self.envs[index].step(command)
            states[row] = self.layout.state_of(observation, self.planes)
            rewards[row : row + 1], successes[row : row + 1] = reward, success_in(info)
            terminated[row], ended[row] = bool(is_terminal), bool(is_terminal or is_truncated)
            if is_terminal:
                inner_successes[row : row + 1] = info.get(INNER_SUCCESS, np.nan)
            if self.keeps_infos:
                infos.append(plain_info(info))
        return Step(states, rewards, successes, terminated, ended, inner_successes, infos)


@dataclass
class _Rows:
    """Each row gives its first episode. What it does after that ending is not looked at."""

    batch: Batched
    layout: Layout
    planes: list[Array]
    keeps_infos: bool

    def reset(self, seeds: Sequence[int]) -> Array:
        first = row_of(self.batch.reset_all(seed=seeds[0])[0], slice(len(seeds)))
        return self.layout.state_of(first, self.planes)

    def step(self, running: Array, commands: Array) -> Step:
        observation, rewards, terminated, truncated, info = self.batch.step_all(running, commands)
        rows = running if len(running) < len(rewards) else slice(None)
        states = self.layout.state_of(row_of(observation, rows), self.planes)
        successes = successes_by_row(info, len(rewards))[rows]
        inner = np.broadcast_to(info.get(INNER_SUCCESS, np.nan), len(rewards))[rows]
        infos = [plain_info(row_of(info, row)) for row in running] if self.keeps_infos else []
        ended = (terminated | truncated)[rows]
        return Step(states, rewards[rows], successes, terminated[rows], ended, inner, infos)


def batch_of(
    envs: Sequence[Env], layout: Layout, planes: list[Array], keeps_infos: bool
) -> _SideBySide | _Rows:
    if batched := batched_in(envs[0]):
        return _Rows(batched, layout, planes, keeps_infos)
    return _SideBySide(envs, layout, planes, keeps_infos)


def plain_info(value: Any) -> Any:
    """A copy of what a checkpoint can hold: numbers, text, arrays, and their nests."""
    if isinstance(value, Mapping):
        kept = ((key, x) for key, x in value.items() if isinstance(key, str) and _is_plain(x))
        return {key: plain_info(one) for key, one in kept}
    if isinstance(value, list | tuple):
        return [plain_info(item) for item in value]
    return value.copy() if isinstance(value, np.ndarray) else value


def success_in(info: Mapping[str, Any]) -> Any:
    return info.get("is_success", info.get("success", np.nan))


def successes_by_row(info: Mapping[str, Any], count: int) -> Array:
    """What a batch's `info` says of each row's success. It is NaN where it says nothing."""
    successes = np.resize(np.asarray(success_in(info), float), count)
    for mask in {"_is_success", "_success"} & info.keys():  # the rows whose info has the key
        successes[~info[mask]] = np.nan
    return successes


def _is_plain(value: Any) -> bool:
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.kind in "biuf"
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    return value is None or isinstance(value, bool | int | float | str | Mapping)
