"""A recording as episodes of a task. Each is made as it is asked for, so that none lies twice."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from her.base.arrays import Array
from her.base.errors import InputError, warn
from her.envs.building.nests import mapped
from her.envs.episodes import Episode
from her.envs.reward_oracle import RewardOracle
from her.envs.spaces.forms import flatten, size_of
from her.envs.spaces.layout import Layout
from her.envs.splitting import Split, split_at, split_of
from her.envs.task import Task
from her.store.logs.padded import Demo, Parts, parts_of
from her.store.logs.recording import Recorded, Recording

_ROUNDING = 1e-5  # by which an action may cross its bounds
_LARGEST = float(np.finfo(np.float32).max)
_EPISODES_TO_TRY = 50  # on which the functions of a GoalWrapper are tried


class Logs:
    """Where the file has no desired goals, each episode gets a goal that the log has achieved.

    That is the episode's own last one, or with `goals_from_elsewhere` another episode's.
    """

    def __init__(
        self,
        recording: Recording,
        path: Path,
        layout: Layout,
        split: Split | None = None,
        *,
        goals_from_elsewhere: bool = False,
    ) -> None:
        self.n_bytes = recording.n_bytes
        self.recorded = [*recording.episodes]
        self.lengths = np.array([len(episode.actions) for episode in self.recorded])
        self._path = path
        self._layout = layout
        self._split = split or dict
        self._is_unclipped = recording.is_unclipped and not layout.discrete_actions
        self._goal_stride = len(self) // 2 if goals_from_elsewhere else 0
        first = self._split(self.recorded[0].observations)
        self.has_goals = has_entry(first, "desired_goal")
        is_flattened = recording.is_flattened
        self._parts = parts_of(layout, with_goals(first)) if is_flattened else _entries_of(layout)
        self._check_actions()
        self.demo(0)

    def __len__(self) -> int:
        return len(self.recorded)

    def demo(self, index: int) -> Demo:
        recorded = self.recorded[index]
        planes: list[Array] = []
        states = self._states_of(recorded.observations, index, self.lengths[index] + 1, planes)
        if not self.has_goals:
            other = (index + self._goal_stride) % len(self)
            last = mapped(lambda rows: rows[-1:], self.recorded[other].observations)
            reached = self._states_of(last, other, 1, planes)
            states[:, self._layout.desired] = reached[:, self._layout.achieved]
        rewards = recorded.rewards if self.has_goals else None  # They were for other goals.
        return Demo(states, self._commands_of(recorded), bool(recorded.dead_end), rewards, planes)

    def episode(self, index: int) -> Episode:
        """Unrecorded rewards are NaN."""
        states, commands, dead_end, rewards, planes = self.demo(index)
        actions = self._layout.from_env_units(commands)
        if not self._layout.action_range:
            actions = actions.clip(-1, 1)
        return Episode(
            states=states,
            actions=actions.astype(np.float32),
            rewards=np.full(len(actions), np.nan) if rewards is None else rewards,
            successes=np.zeros(len(actions), bool),
            terminated=dead_end,
            planes=planes,
        )

    def _states_of(self, observations: Any, index: int, n_rows: int, planes: list[Array]) -> Array:
        entries = self._split(observations)
        if not self.has_goals:
            entries = with_goals(entries)
        states = np.empty((n_rows, self._layout.state_size))
        for name, (form, columns) in self._parts.items():
            if name not in entries:
                raise InputError(f"{self._path} lacks {name!r}. It has {', '.join(entries)}.")
            try:
                rows = flatten(form, entries[name], planes)
                if rows.shape[:-1] != (n_rows,):
                    raise ValueError(f"it needs {n_rows} rows, one more than the actions")
                states[:, columns] = rows
            except (ValueError, LookupError) as error:
                raise InputError(
                    f"In {self._path}, {name!r} of episode {index} does not fit this task: {error}."
                ) from error
        if not np.abs(states).max() <= _LARGEST:
            raise InputError(f"In {self._path}, episode {index} has NaN or infinity in a state.")
        return states

    def _commands_of(self, recorded: Recorded) -> Array:
        layout = self._layout
        if self._is_unclipped:
            return recorded.actions.clip(layout.action_low, layout.action_high)
        return recorded.actions

    def _check_actions(self) -> None:
        layout = replace(self._layout, action_range=None)  # -1 and 1 are the task's own bounds.
        for shape in {episode.actions.shape[1:] for episode in self.recorded}:
            if shape != layout.action_shape:
                raise InputError(
                    f"In {self._path}, an action has the shape {shape}. This task needs "
                    f"{layout.action_shape}."
                )
        commands = np.concatenate([*map(self._commands_of, self.recorded)])
        actions = layout.from_env_units(commands)
        is_valid = (np.abs(actions) <= 1 + _ROUNDING).all(axis=1)
        if layout.discrete_actions:
            is_valid &= (layout.to_env_units(actions) == commands).reshape(len(actions), -1).all(1)
        for step in np.flatnonzero(~is_valid)[:1]:
            index = self.lengths.cumsum().searchsorted(step, side="right")
            raise InputError(
                f"In {self._path}, step {step - self.lengths[:index].sum()} of episode {index} has "
                "an action that is NaN or outside the task's bounds. Clip the actions as the "
                "environment does."
            )


def logs_for(
    task: Task,
    recording: Recording,
    path: Path,
    goal_entries: Sequence[int] | None,
    *,
    goals_from_elsewhere: bool = False,
) -> Logs:
    """The task is asked how to split observations that have no goals, and why an episode ended."""
    split = None
    if not has_entry(recording.episodes[0].observations, "achieved_goal"):
        split = _split_by_the_user(recording, path, goal_entries, task)
    elif goal_entries:
        warn(f"--goal-entries has no effect, since {path} has achieved goals.")
    logs = Logs(recording, path, task.layout, split, goals_from_elsewhere=goals_from_elsewhere)
    if any(episode.dead_end is None for episode in logs.recorded):
        _tell_failures_from_successes(logs, task)
    return logs


def split_by_entries(path: Path, goal_entries: Sequence[int] | None) -> Split:
    if not goal_entries:
        raise InputError(
            f"{path} has no 'achieved_goal'. Say which entries of its observations are the goal, "
            "as in `--goal-entries 0 1`, or name a task under her.GoalWrapper."
        )
    return partial(split_at, goal_entries)


def has_entry(observations: Any, entry: str) -> bool:
    """It may be a part of an array's name, as in `image:desired_goal.camera`."""
    return isinstance(observations, Mapping) and any(entry in name for name in observations)


def with_goals(entries: Mapping[str, Any]) -> dict[str, Any]:
    """The achieved goals stand in for any desired ones that are missing."""
    copies = {name.replace("achieved_goal", "desired_goal"): entries[name] for name in entries}
    return copies | dict(entries)


def _split_by_the_user(
    recording: Recording, path: Path, goal_entries: Sequence[int] | None, task: Task
) -> Split:
    if not goal_entries:
        tried = [
            mapped(lambda rows: rows[[0, -1]], episode.observations)
            for episode in recording.episodes[:_EPISODES_TO_TRY]
        ]
        with task.opened() as env:
            split = split_of(env, tried, str(path))
        if split:
            return split
    return split_by_entries(path, goal_entries)


def _tell_failures_from_successes(logs: Logs, task: Task) -> None:
    """With no goals, a termination cannot have been for reaching one."""
    unknown = [index for index, episode in enumerate(logs.recorded) if episode.dead_end is None]
    failures = [True] * len(unknown)
    if logs.has_goals:
        with task.opened() as env:
            env.unwrapped.reset(seed=0)  # A reward may read what only a reset sets up.
            oracle = RewardOracle(task, env)
            ended = (
                replace(logs.episode(index), terminated=True, reports_success=False)
                for index in unknown
            )
            judged = (oracle.with_successes(episode, task.endings) for episode in ended)
            failures = [*map(oracle.is_terminal_failure, judged)]
    for index, has_failed in zip(unknown, failures, strict=True):
        logs.recorded[index] = logs.recorded[index]._replace(dead_end=has_failed)


def _entries_of(layout: Layout) -> Parts:
    parts: Parts = {}
    start = 0
    for key, form in layout.forms.items():
        parts[key] = form, slice(start, start + size_of(form))
        start += size_of(form)
    return parts
