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
        file, self._tolerance = user_path(path), tuple(tolerance)
        found = _sample_of(file, file.exists() and file.stat().st_mtime_ns)
        self.observation_space, self.action_space, self._layout, self._episodes = found
        self.max_episode_steps = max(map(len, self._episodes))

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self._episode, self._t = self._episodes[self.np_random.integers(len(self._episodes))], 0
        return self._observe(), {}

    def step(self, action: Any) -> Any:
        goal, self._t = self._observe()["desired_goal"], self._t + 1
        seen = self._observe()
        reward = float(self.compute_reward(seen["achieved_goal"], goal, {}))
        return seen, reward, False, self._t == len(self._episode), {}

    def compute_reward(self, achieved_goal: Any, desired_goal: Any, info: Any) -> Array:
        form = self._layout.goal_form
        offsets = flatten(form, achieved_goal) - flatten(form, desired_goal)
        return is_within(offsets, self._tolerance) - 1.0

    def _observe(self) -> dict[str, Any]:
        form = {"parts": self._layout.forms.items()}
        return unflatten(form, self._episode.states[self._t])  # type: ignore[no-any-return]


@functools.lru_cache(maxsize=1)
def _sample_of(path: Path, _version: int) -> tuple[spaces.Dict, Any, Any, list[Any]]:
    env: Any = gymnasium.Env()
    env.observation_space, env.action_space = spaces_in(path)
    # Any order of axes plays an image back alike. The run reads its own from the user's word.
    entries = getattr(env.observation_space, "spaces", {})
    boxes = {name: one for name, one in entries.items() if isinstance(one, spaces.Box)}
    axes = {name: words[0] for name, one in boxes.items() if (words := readings_of(one))}
    layout = layout_of(env, str(path), entries, axes)
    episodes = episodes_in(read_demos(path, layout), path, layout)
    kept = np.random.default_rng(0).permutation(len(episodes))[:_KEPT_EPISODES]
    return env.observation_space, env.action_space, layout, [episodes[n] for n in kept]
