"""Stands in for the task of a dataset that has none, so that start-up can measure its units."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium import spaces

from her.base.arrays import Array
from her.base.files import user_path
from her.envs.episodes import Episode
from her.envs.scales import is_within
from her.envs.spaces.forms import flatten, unflatten
from her.envs.spaces.image_axes import readings_of
from her.envs.spaces.layout import ENTRIES, Layout
from her.envs.spaces.reading import layout_of
from her.store.logs.episodes import Logs, has_entry, split_by_entries, with_goals
from her.store.logs.formats import read_recording
from her.store.logs.padded import IMAGE_PREFIX
from her.store.logs.recording import Recording

_KEPT_EPISODES = 100


class _Sample(NamedTuple):
    observation_space: spaces.Dict
    action_space: spaces.Space[Any]
    layout: Layout
    episodes: list[Episode]
    logged_steps: int  # of the whole dataset


class LoggedTask(gymnasium.Env[Any, Any]):
    """Plays logged episodes back, whatever the actions."""

    def __init__(self, path: str, tolerance: list[float], entries: Sequence[int] = ()) -> None:
        file = user_path(path)
        self._tolerance = tuple(tolerance)
        version = file.stat().st_mtime_ns if file.exists() else 0
        sample = _sample_of(file, tuple(entries), version)
        self.observation_space = sample.observation_space
        self.action_space = sample.action_space
        self.logged_steps = sample.logged_steps
        self._layout = sample.layout
        self._episodes = sample.episodes
        self.max_episode_steps = max(len(episode) for episode in self._episodes)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        index = self.np_random.integers(len(self._episodes))
        self._episode = self._episodes[index]
        self._t = 0
        return self._observe(), {}

    def step(self, action: Any) -> Any:
        goal = self._observe()["desired_goal"]
        self._t += 1
        observation = self._observe()
        reward = float(self.compute_reward(observation["achieved_goal"], goal, {}))
        truncated = self._t == len(self._episode)
        return observation, reward, False, truncated, {}

    def compute_reward(self, achieved_goal: Any, desired_goal: Any, info: Any) -> Array:
        form = self._layout.goal_form
        offsets = flatten(form, achieved_goal) - flatten(form, desired_goal)
        return is_within(offsets, self._tolerance) - 1.0

    def _observe(self) -> dict[str, Any]:
        form = {"parts": self._layout.forms.items()}
        return unflatten(form, self._episode.states[self._t])  # type: ignore[no-any-return]


@functools.lru_cache(maxsize=1)
def _sample_of(path: Path, goal_entries: tuple[int, ...], _version: int) -> _Sample:
    """The file is read again if `_version` changes."""
    recording = read_recording(path, entries=None)
    first = recording.episodes[0].observations
    split = None if has_entry(first, "achieved_goal") else split_by_entries(path, goal_entries)
    env: Any = gymnasium.Env()
    if recording.spaces and not split:
        env.observation_space = spaces.Dict(with_goals(recording.spaces[0].spaces))
    else:
        env.observation_space = _space_of(with_goals(split(first) if split else first))
    env.action_space = recording.spaces[1] if recording.spaces else _action_space_of(recording)
    # Any order of axes plays an image back alike. The run reads its own from the user's word.
    entries = getattr(env.observation_space, "spaces", {})
    axes = {}
    for name, space in entries.items():
        readings = readings_of(space) if isinstance(space, spaces.Box) else []
        if readings:
            axes[name] = readings[0]
    layout = layout_of(env, str(path), entries, axes)
    logs = Logs(recording, path, layout, split, goals_from_elsewhere=True)
    kept = np.random.default_rng(0).permutation(len(logs))[:_KEPT_EPISODES]
    episodes = [*map(logs.episode, kept)]
    return _Sample(env.observation_space, env.action_space, layout, episodes, recording.n_steps)


def _space_of(arrays: dict[str, Any]) -> spaces.Dict:
    entries: dict[str, Any] = {}
    for name, rows in arrays.items():
        key = name.removeprefix(IMAGE_PREFIX)
        if isinstance(rows, dict):
            entries[key] = _space_of(rows)
        elif name in ENTRIES and rows.ndim <= 2:
            entries[key] = spaces.Box(-np.inf, np.inf, rows.shape[1:], np.float64)
        elif rows.dtype == np.uint8 or (key != name and rows.dtype.kind != "f"):
            entries[key] = spaces.Box(0, 255, rows.shape[1:], np.uint8)
        else:
            entries[key] = spaces.Box(-np.inf, np.inf, rows.shape[1:], np.float64)
    return spaces.Dict(entries)


def _action_space_of(recording: Recording) -> spaces.Space[Any]:
    """The smallest space that holds every action that was taken."""
    actions = np.concatenate([episode.actions for episode in recording.episodes])
    low = actions.min(axis=0)
    high = actions.max(axis=0)
    if actions.dtype.kind == "f":
        return spaces.Box(low, high, dtype=actions.dtype.type)
    return spaces.MultiDiscrete(1 + high - low.astype(int), start=low)
