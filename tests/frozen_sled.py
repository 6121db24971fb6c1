"""The task of the fixtures format-3-tuned, -offline, -odd-image, -buttons and format-4.

It never changes.
"""

import gymnasium
import numpy as np
from gymnasium import spaces


class Sled(gymnasium.Env):
    """Pull a sled over a field, perhaps by buttons or under a camera of 17 by 19 pixels."""

    def __init__(self, camera=False, buttons=False):
        self.camera, self.buttons = camera, buttons
        field = spaces.Box(0, 1, (2,), np.float64)
        entries = dict.fromkeys(["observation", "achieved_goal", "desired_goal"], field)
        if camera:
            entries["camera"] = spaces.Box(0, 255, (17, 19), np.uint8)
        self.observation_space = spaces.Dict(entries)
        self.action_space = spaces.MultiBinary(4) if buttons else spaces.Box(-0.2, 0.2, (2,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.sled, self.flag = self.np_random.uniform(0, 1, (2, 2))
        return self.observe(), {}

    def step(self, action):
        move = 0.2 * (action[::2] - action[1::2]) if self.buttons else action
        self.sled = np.clip(self.sled + move, 0, 1)
        reward = float(self.compute_reward(self.sled, self.flag, {}))
        return self.observe(), reward, False, False, {"is_success": reward == 0}

    def compute_reward(self, achieved_goal, desired_goal, info):
        return (np.linalg.norm(achieved_goal - desired_goal, axis=-1) < 0.15) - 1.0

    def observe(self):
        seen = {"observation": self.sled, "achieved_goal": self.sled, "desired_goal": self.flag}
        if self.camera:
            rows, columns = np.mgrid[0:1:17j, 0:1:19j]
            squares = (rows - self.sled[0]) ** 2 + (columns - self.sled[1]) ** 2
            seen["camera"] = (255 * np.exp(-8 * squares)).astype(np.uint8)
        return seen


gymnasium.register("Sled-v0", Sled, max_episode_steps=12)
