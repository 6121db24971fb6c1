"""Stands in for the task of a dataset that has none, so that start-up can measure its units."""

import functools
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from her.base.arrays import Array
from her.base.files import user_path
from her.envs.scales import is_within
from her.envs.spaces.forms import flatten, unflatten
from her.envs.spaces.image_axes import readings_of
from her.envs.spaces.reading import layout_of
from her.store.demos import episodes_in, read_demos, spaces_in

_KEPT_EPISODES = 100


class LoggedTask(gymnasium.Env[Any, Any]):
    """Plays logged episodes back, whatever the actions."""

    def __init__(self, path: str, tolerance: list[float]) -> None:
        file = user_path(path)
        self._tolerance = tuple(tolerance)
        version = file.stat().st_mtime_ns if file.exists() else 0
        sample = _sample_of(file, version)
        self.observation_space, self.action_space, self._layout, self._episodes = sample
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
def _sample_of(path: Path, _version: int) -> tuple[spaces.Dict, Any, Any, list[Any]]:
    """The spaces, the layout and some episodes. They are read again if `_version` changes."""
    env: Any = gymnasium.Env()
    env.observation_space, env.action_space = spaces_in(path)
    # Any order of axes plays an image back alike. The run reads its own from the user's word.
    entries = getattr(env.observation_space, "spaces", {})
    axes = {}
    for name, space in entries.items():
        readings = readings_of(space) if isinstance(space, spaces.Box) else []
        if readings:
            axes[name] = readings[0]
    layout = layout_of(env, str(path), entries, axes)
    episodes = episodes_in(read_demos(path, layout), path, layout)
    kept = np.random.default_rng(0).permutation(len(episodes))[:_KEPT_EPISODES]
    return env.observation_space, env.action_space, layout, [episodes[index] for index in kept]
