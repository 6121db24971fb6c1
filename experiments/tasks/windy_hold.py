"""A task that a short episode would hurt: the goal must be held against a wind that rises late.

    her train --preset tuned --env-name experiments/tasks/windy_hold.py:WindyHold

A hovercraft flies to its goal in calm air. After 30 steps the wind rises, and by step 60 it takes
most of the thrust to stay. Success is being at the goal at step 80.
"""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

TOLERANCE = 0.08
CALM_STEPS = 30
STRONGEST_WIND = 0.7  # as a fraction of the thrust


class WindyHold(gymnasium.Env[Any, Any]):
    def __init__(self) -> None:
        self.action_space = spaces.Box(-1, 1, (2,), np.float32)
        sizes = {"observation": 4, "achieved_goal": 2, "desired_goal": 2}
        self.observation_space = spaces.Dict(
            {name: spaces.Box(-np.inf, np.inf, (size,), np.float64) for name, size in sizes.items()}
        )

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.position, self.goal = self.np_random.uniform(-0.5, 0.5, (2, 2))
        self.velocity = np.zeros(2)
        angle = self.np_random.uniform(0, 2 * np.pi)
        self.full_wind = STRONGEST_WIND * np.array([np.cos(angle), np.sin(angle)])
        self.steps = 0
        return self._observation(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self.velocity = 0.8 * self.velocity + 0.02 * (np.clip(action, -1, 1) + self._wind())
        self.position = np.clip(self.position + self.velocity, -1, 1)
        self.steps += 1
        reward = float(self.compute_reward(self.position, self.goal, {}))
        return self._observation(), reward, False, self.steps == 80, {"is_success": reward == 0}

    def compute_reward(self, achieved_goal: Any, desired_goal: Any, info: Any) -> Any:
        return -(np.linalg.norm(achieved_goal - desired_goal, axis=-1) > TOLERANCE).astype(float)

    def _wind(self) -> Any:
        return self.full_wind * np.clip(self.steps / CALM_STEPS - 1, 0, 1)

    def _observation(self) -> dict[str, Any]:
        return {
            "observation": np.r_[self.velocity, self._wind()],
            "achieved_goal": self.position.copy(),
            "desired_goal": self.goal.copy(),
        }
