"""The task of the fixture format-3-images. It never changes."""

import gymnasium
import numpy as np
from gymnasium import spaces


class Lamps(gymnasium.Env):
    """Step along a row of 4 lamps. The camera shows the one that is lit."""

    place = spaces.Box(0, 3, (1,))
    camera = spaces.Box(0, 255, (16, 16, 3), np.uint8)
    observation_space = spaces.Dict(camera=camera, achieved_goal=place, desired_goal=place)
    action_space = spaces.Discrete(3, start=-1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.lit, self.goal = self.np_random.integers(4, size=2)
        return self.observe(), {}

    def step(self, action):
        self.lit = np.clip(self.lit + action, 0, 3)
        return self.observe(), float(self.lit == self.goal) - 1, False, False, {}

    def compute_reward(self, achieved_goal, desired_goal, info):
        return (abs(achieved_goal - desired_goal)[..., 0] < 0.5) - 1.0

    def observe(self):
        camera = np.zeros((16, 16, 3), np.uint8)
        camera[:, 4 * self.lit : 4 * self.lit + 4] = 255, 128, 0
        goals = {"achieved_goal": np.float32([self.lit]), "desired_goal": np.float32([self.goal])}
        return {"camera": camera, **goals}


gymnasium.register("Lamps-v0", Lamps, max_episode_steps=5)
