"""Runs episodes in plain environments or in a batched simulator, with one policy call a step."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from her.base.arrays import Array
from her.base.errors import NonFiniteError
from her.envs.building.make import Env
from her.envs.building.nests import row_of
from her.envs.building.vector import Batched, batched_in
from her.envs.spaces.layout import Layout
from her.envs.task import Task

INNER_SUCCESS = "inner_success"  # in `info`: the report of the task beneath a GoalWrapper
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
    was_guided: bool = False  # by waypoints
    was_kept: bool = False  # from the replay buffer of an earlier stage or run
    reset_info: Mapping[str, Any] = field(default_factory=dict)  # if a plain task's infos are kept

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
    layout = task.layout
    record = _Record(task, seeds, keep_infos)
    batched = batched_in(envs[0]) if task.batch_rows else None
    if batched:
        simulator: _Rows | _SideBySide = _Rows(batched, layout, record.planes, keep_infos)
    else:
        simulator = _SideBySide(envs, layout, record.planes, keep_infos)
    action_type = envs[0].action_space.dtype

    record.states[0], record.reset_infos = simulator.reset(seeds)
    running = np.arange(len(seeds))
    for t in range(task.horizon):
        rows = running if len(running) < len(seeds) else slice(None)  # a slice is faster
        states = _finite(record.states[t, rows].copy(), task, "observation")
        record.actions[t, rows] = act(t, running, states)
        actions = _finite(record.actions[t, rows], task, "action from the policy")
        commands = layout.to_env_units(actions)
        record.actions[t, rows] = layout.as_executed(actions)
        try:
            step = simulator.step(running, commands.astype(action_type))
        except Exception:
            if salvage and t:
                record.lengths[running] = t
                salvage(record.episodes(interrupted=set(running.tolist())))
            raise
        record.add(t, rows, step)
        if step.ended.any():
            record.lengths[running[step.ended]] = t + 1
            running = running[~step.ended]
            if not len(running):
                break
    return record.episodes()


class Step(NamedTuple):
    """A row for each episode that was running."""

    states: Array
    rewards: Array
    successes: Array  # NaN where `info` does not say
    terminated: Array
    ended: Array  # terminated or truncated
    inner_successes: Array  # of the task beneath a GoalWrapper, where it terminated and said so
    infos: list[Any]  # empty unless they are kept


class _Record:
    """The episodes so far, in arrays of (steps, episodes, ...)."""

    def __init__(self, task: Task, seeds: Sequence[int], keep_infos: bool) -> None:
        self._task = task
        self._seeds = seeds
        count = len(seeds)
        self.planes: list[Array] = []  # keeps the states' images in memory
        self.states = np.zeros((task.horizon + 1, count, task.layout.state_size))
        self.actions = np.zeros((task.horizon, count, task.layout.action_size), np.float32)
        self.lengths = np.full(count, task.horizon)
        self.reset_infos: list[Any] = []
        self._rewards = np.zeros((task.horizon, count), np.float32)
        self._successes = np.full((task.horizon, count), np.nan)
        self._infos = np.empty((task.horizon, count), object) if keep_infos else None
        self._terminated = np.zeros(count, bool)
        self._inner_successes = np.full(count, np.nan)

    def add(self, t: int, rows: Array | slice, step: Step) -> None:
        self.states[t + 1, rows] = step.states
        self._rewards[t, rows] = step.rewards
        self._successes[t, rows] = step.successes
        self._terminated[rows] = step.terminated
        self._inner_successes[rows] = step.inner_successes
        if self._infos is not None:
            self._infos[t, rows] = step.infos

    def episodes(self, interrupted: Collection[int] = ()) -> list[Episode]:
        states = _finite(self._by_episode(self.states), self._task, "observation")
        rewards = _finite(self._by_episode(self._rewards), self._task, "reward")
        actions = self._by_episode(self.actions)
        reports = self._by_episode(self._successes)
        successes = reports > 0
        has_report = np.asarray(~np.isnan(reports).all(axis=1))
        has_inner_report = self._terminated & ~np.isnan(self._inner_successes)
        inner_successes = np.where(has_inner_report, self._inner_successes > 0, None)  # type: ignore[call-overload]
        return [
            Episode(
                states=states[index, : length + 1],
                actions=actions[index, :length],
                rewards=rewards[index, :length],
                successes=successes[index, :length],
                terminated=bool(self._terminated[index]),
                infos=None if self._infos is None else self._infos[:length, index].copy(),
                seed=self._seeds[index],
                reports_success=bool(has_report[index]),
                planes=self.planes,
                inner_success=inner_successes[index],
                was_interrupted=index in interrupted,
                reset_info=self.reset_infos[index] if self.reset_infos else {},
            )
            for index, length in enumerate(self.lengths.tolist())
        ]

    def _by_episode(self, values: Array) -> Array:
        return values[: self.lengths.max() + 1].swapaxes(0, 1).copy()


@dataclass
class _SideBySide:
    """Steps plain environments, one for each episode."""

    envs: Sequence[Env]
    layout: Layout
    planes: list[Array]
    keeps_infos: bool

    def reset(self, seeds: Sequence[int]) -> tuple[Array, list[Any]]:
        states = []
        infos = []
        for env, seed in zip(self.envs, seeds, strict=False):
            observation, info = env.reset(seed=seed)
            states.append(self.layout.state_of(observation, self.planes))
            if self.keeps_infos:
                infos.append(plain_info(info or {}))
        return np.array(states), infos

    def step(self, running: Array, commands: Array) -> Step:
        count = len(running)
        states = np.empty((count, self.layout.state_size))
        rewards, successes, inner_successes = np.empty((3, count))
        terminated, ended = np.empty((2, count), bool)
        infos = []
        for row, (index, command) in enumerate(zip(running.tolist(), commands, strict=True)):
            observation, reward, is_terminal, is_truncated, info = self.envs[index].step(command)
            states[row] = self.layout.state_of(observation, self.planes)
            rewards[row : row + 1] = reward  # a slice, since a task may give an array of one number
            successes[row : row + 1] = success_in(info)
            terminated[row] = bool(is_terminal)
            ended[row] = bool(is_terminal or is_truncated)
            if is_terminal:
                inner_successes[row : row + 1] = info.get(INNER_SUCCESS, np.nan)
            if self.keeps_infos:
                infos.append(plain_info(info))
        return Step(states, rewards, successes, terminated, ended, inner_successes, infos)


@dataclass
class _Rows:
    """Steps a batched simulator. Each row gives its first episode, and is ignored after that."""

    batch: Batched
    layout: Layout
    planes: list[Array]
    keeps_infos: bool

    def reset(self, seeds: Sequence[int]) -> tuple[Array, list[Any]]:
        first = row_of(self.batch.reset_all(seed=seeds[0])[0], slice(len(seeds)))
        return self.layout.state_of(first, self.planes), []

    def step(self, running: Array, commands: Array) -> Step:
        observation, rewards, terminated, truncated, info = self.batch.step_all(running, commands)
        rows = running if len(running) < len(rewards) else slice(None)
        states = self.layout.state_of(row_of(observation, rows), self.planes)
        successes = successes_by_row(info, len(rewards))[rows]
        inner = np.broadcast_to(info.get(INNER_SUCCESS, np.nan), len(rewards))[rows]
        infos = [plain_info(row_of(info, row)) for row in running] if self.keeps_infos else []
        ended = (terminated | truncated)[rows]
        return Step(states, rewards[rows], successes, terminated[rows], ended, inner, infos)


def plain_info(value: Any) -> Any:
    """A copy of what a checkpoint can hold: numbers, text, arrays, and their nests."""
    if isinstance(value, Mapping):
        kept = [key for key in value if isinstance(key, str) and _is_plain(value[key])]
        return {key: plain_info(value[key]) for key in kept}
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


def _finite(values: Array, task: Task, what: str) -> Array:
    if not np.isfinite(values).all():
        raise NonFiniteError(f"NaN or infinity in an episode of {task.name}: in the {what}.")
    return values
