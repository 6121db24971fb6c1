"""The first experiment of Andrychowicz et al. 2017: flip one bit a step until all match a goal."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

import her


class BitFlipping(gymnasium.Env[Any, Any]):
    """An episode has as many steps as there are bits, and ends once the goal is reached."""

    def __init__(self, bits: int) -> None:
        string = spaces.MultiBinary(bits)
        self.observation_space = spaces.Dict({"achieved_goal": string, "desired_goal": string})
        self.action_space = spaces.Discrete(bits)
        self._bits = bits

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self._state, self._goal = self.np_random.integers(2, size=(2, self._bits), dtype=np.int8)
        return self._observe(), {}

    def step(self, action: int) -> Any:
        self._state[action] ^= 1
        is_reached = np.array_equal(self._state, self._goal)
        return self._observe(), is_reached - 1.0, is_reached, False, {"is_success": is_reached}

    def compute_reward(self, achieved_goal: her.Array, desired_goal: her.Array, info: Any) -> Any:
        return (achieved_goal == desired_goal).all(axis=-1) - 1.0

    def _observe(self) -> dict[str, her.Array]:
        return {"achieved_goal": self._state.copy(), "desired_goal": self._goal.copy()}


def make(bits: int = 30) -> her.Env:
    return gymnasium.wrappers.TimeLimit(BitFlipping(bits), bits)


def expert(observation: dict[str, her.Array]) -> int:
    """Flips the first bit that is wrong."""
    return int(np.argmax(observation["achieved_goal"] != observation["desired_goal"]))
