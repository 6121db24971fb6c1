"""Many points on a plane, stepped by NumPy at once. Each is steered to a goal of its own."""

from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

import her


class Points(VectorEnv[Any, Any, Any]):
    max_episode_steps = 50

    def __init__(self, num_envs: int = 1024) -> None:
        self.num_envs, self.metadata = num_envs, {"autoreset_mode": AutoresetMode.NEXT_STEP}
        plane = spaces.Box(-1, 1, (2,), np.float64)
        self.single_observation_space = spaces.Dict(achieved_goal=plane, desired_goal=plane)
        self.single_action_space = spaces.Box(-1, 1, (2,))
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)

    def reset(self, *, seed: Any = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self._places, self._goals = self.np_random.uniform(-1, 1, (2, self.num_envs, 2))
        self._t = 0
        return {"achieved_goal": self._places, "desired_goal": self._goals}, {}

    def step(self, actions: her.Array) -> Any:
        never = np.zeros(self.num_envs, bool)
        if self._t == self.max_episode_steps:
            return self.reset()[0], 0.0 * never, never, never, {}
        self._places, self._t = (self._places + 0.1 * actions).clip(-1, 1), self._t + 1
        rewards = self.compute_reward(self._places, self._goals, {})
        seen = {"achieved_goal": self._places, "desired_goal": self._goals}
        truncated = never | (self._t == self.max_episode_steps)
        return seen, rewards, never, truncated, {"is_success": rewards == 0}

    def compute_reward(self, achieved_goal: her.Array, desired_goal: her.Array, info: Any) -> Any:
        return (np.linalg.norm(achieved_goal - desired_goal, axis=-1) < 0.1) - 1.0
