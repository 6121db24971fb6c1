"""A task that exploration hardly solves: one key in eight moves on, and any other goes back."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

import her

_PLACES = 20
_KEYS = 8
_COMBINATION = np.random.default_rng(0).integers(_KEYS, size=_PLACES)


class CombinationLock(gymnasium.Env[Any, Any]):
    """The goal is a place in the second half of the combination. A wrong key starts it again."""

    def __init__(self) -> None:
        place = spaces.MultiBinary(_PLACES)
        self.observation_space = spaces.Dict({"achieved_goal": place, "desired_goal": place})
        self.action_space = spaces.Discrete(_KEYS)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self._place = 0
        self._goal = int(self.np_random.integers(_PLACES // 2, _PLACES))
        return self._observe(), {}

    def step(self, action: int) -> Any:
        self._place = self._place + 1 if action == _COMBINATION[self._place] else 0
        is_reached = self._place == self._goal
        return self._observe(), is_reached - 1.0, is_reached, False, {"is_success": is_reached}

    def compute_reward(self, achieved_goal: her.Array, desired_goal: her.Array, info: Any) -> Any:
        return (achieved_goal == desired_goal).all(axis=-1) - 1.0

    def _observe(self) -> dict[str, her.Array]:
        places = np.eye(_PLACES, dtype=np.int8)
        return {"achieved_goal": places[self._place], "desired_goal": places[self._goal]}


def make() -> her.Env:
    return gymnasium.wrappers.TimeLimit(CombinationLock(), 30)


def expert(observation: dict[str, her.Array]) -> int:
    return int(_COMBINATION[observation["achieved_goal"].argmax()])
