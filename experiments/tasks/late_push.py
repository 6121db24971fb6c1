"""FetchPush as a real arm would have it: it shows no velocities, and its actions come late.

her train --preset tuned --env-name experiments/tasks/late_push.py:make --history 4
"""

from collections import deque
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

import her

POSITIONS = 14  # the entries of an observation that come before the velocities


class LateAndBlind(gymnasium.Wrapper[Any, Any, Any, Any]):
    def __init__(self, env: her.Env, delay: int) -> None:
        super().__init__(env)
        self._delay = delay
        entries = dict(env.observation_space)  # type: ignore[call-overload]
        entries["observation"] = spaces.Box(-np.inf, np.inf, (POSITIONS,), np.float64)
        self.observation_space = spaces.Dict(entries)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        self._pending = deque([np.zeros(4, np.float32)] * self._delay)
        observation, info = self.env.reset(seed=seed, options=options)
        return _without_velocities(observation), info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        self._pending.append(np.array(action))
        observation, *rest = self.env.step(self._pending.popleft())
        return _without_velocities(observation), *rest  # type: ignore[return-value]


def _without_velocities(observation: dict[str, Any]) -> dict[str, Any]:
    return observation | {"observation": observation["observation"][:POSITIONS]}


def make(delay: int = 2) -> her.Env:
    return LateAndBlind(her.make_env("FetchPush-v4"), delay)
