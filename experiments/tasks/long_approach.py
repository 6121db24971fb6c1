"""A task that a short episode would hurt: nothing happens for the first 40 steps.

    her train --preset tuned --env-name experiments/tasks/long_approach.py:LongApproach

A barge drifts down a canal, and steers only sideways until it is in the harbour. A crate
floats there, and sticks to the barge once they touch. The goal is a place for the crate.
"""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

PACE = 0.05
CANAL = 2.0  # its length, which takes 40 steps
HARBOUR = 0.5  # half the side of the square at its end
TOLERANCE = 0.06


class LongApproach(gymnasium.Env[Any, Any]):
    def __init__(self) -> None:
        self.action_space = spaces.Box(-1, 1, (2,), np.float32)
        sizes = {"observation": 5, "achieved_goal": 2, "desired_goal": 2}
        self.observation_space = spaces.Dict(
            {name: spaces.Box(-np.inf, np.inf, (size,), np.float64) for name, size in sizes.items()}
        )

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.barge = np.array([-CANAL - 0.3, self.np_random.uniform(-0.3, 0.3)])
        self.crate = np.array([-0.15, self.np_random.uniform(-0.3, 0.3)])
        self.goal = self.np_random.uniform([0.0, -0.4], [0.4, 0.4])
        self.is_towing = False
        self.steps = 0
        return self._observation(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        move = PACE * np.clip(action, -1, 1).astype(float)
        if self.barge[0] < -0.3:
            move[0] = PACE  # the current
        before = self.barge
        self.barge = np.clip(before + move, [-np.inf, -HARBOUR], HARBOUR)
        if self.is_towing:
            self.crate = self.crate + self.barge - before
        self.is_towing |= bool(np.linalg.norm(self.barge - self.crate) < 0.15)
        self.steps += 1
        reward = float(self.compute_reward(self.crate, self.goal, {}))
        return self._observation(), reward, False, self.steps == 80, {"is_success": reward == 0}

    def compute_reward(self, achieved_goal: Any, desired_goal: Any, info: Any) -> Any:
        return -(np.linalg.norm(achieved_goal - desired_goal, axis=-1) > TOLERANCE).astype(float)

    def _observation(self) -> dict[str, Any]:
        return {
            "observation": np.r_[self.barge, self.crate - self.barge, self.is_towing],
            "achieved_goal": self.crate.copy(),
            "desired_goal": self.goal.copy(),
        }
