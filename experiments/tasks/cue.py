"""A cue in the first observation says how the steering is wired, and the point moves only later.

    her train --preset tuned --env-name experiments/tasks/cue.py:make --memory gru

The point has one move, on a line. It succeeds if it lands on the goal, and the wiring decides which
way an action takes it. So a policy that has forgotten the cue succeeds in half of its episodes.
"""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

import her

TOLERANCE = 0.2
NEAREST_GOAL = 0.4
STEPS_FROM_THE_MOVE = 3


class Cue(gymnasium.Env[Any, Any]):
    goal_tolerance = TOLERANCE

    def __init__(self, wait: int) -> None:
        self._wait = wait
        self.action_space = spaces.Box(-1, 1, (1,), np.float32)
        sizes = {"observation": 2, "achieved_goal": 1, "desired_goal": 1}
        self.observation_space = spaces.Dict(
            {name: spaces.Box(-1, 1, (size,), np.float64) for name, size in sizes.items()}
        )

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._wiring, side = self.np_random.choice([-1.0, 1.0], 2)
        self._goal = side * self.np_random.uniform(NEAREST_GOAL, 1 - TOLERANCE, 1)
        self._place = np.zeros(1)
        self._t = 0
        return self._observation(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if self._t == self._wait:
            self._place = self._wiring * np.clip(action, -1, 1).astype(float)
        self._t += 1
        reward = float(self.compute_reward(self._place, self._goal, {}))
        return self._observation(), reward, False, False, {"is_success": reward == 0}

    def compute_reward(self, achieved_goal: Any, desired_goal: Any, info: Any) -> Any:
        return -(np.abs(achieved_goal - desired_goal)[..., 0] > TOLERANCE).astype(float)

    def _observation(self) -> dict[str, Any]:
        cue = self._wiring if self._t == 0 else 0.0
        return {
            "observation": np.array([cue, self._t / (self._wait + STEPS_FROM_THE_MOVE)]),
            "achieved_goal": self._place.copy(),
            "desired_goal": self._goal.copy(),
        }


def make(wait: int = 30) -> her.Env:
    """The cue is shown `wait` steps before the one action that counts."""
    return gymnasium.wrappers.TimeLimit(Cue(wait), wait + STEPS_FROM_THE_MOVE)
