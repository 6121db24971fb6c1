"""A point in a square with a wall, which episodes cannot cross, or can cross in one direction."""

import gymnasium
import numpy as np
from gymnasium import spaces

TOLERANCE = 0.1
PACE = 0.1
WALL = 0.2  # half its thickness. It runs from the bottom of the square up to the gap.
GAP = 0.5


class Corridors(gymnasium.Env):
    """Each episode begins on one side of the wall, and has its goal on the other."""

    def __init__(self, wall="solid", scale=1.0, offset=0.0, copies=1, discrete=False):
        self.wall, self.scale, self.offset, self.copies = wall, scale, offset, copies
        self.action_space = spaces.Discrete(4) if discrete else spaces.Box(-1, 1, (2,))
        sizes = {"observation": 2, "achieved_goal": 2 * copies, "desired_goal": 2 * copies}
        self.observation_space = spaces.Dict(
            {key: spaces.Box(-np.inf, np.inf, (size,), np.float64) for key, size in sizes.items()}
        )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        side = self.np_random.choice([-1, 1])
        self.position, self.goal = self.np_random.uniform([WALL, -1], 1, (2, 2))
        self.position[0] *= side
        self.goal[0] *= -side
        return self.observe(), {}

    def step(self, action):
        if isinstance(self.action_space, spaces.Discrete):
            action = np.array([[1, 0], [-1, 0], [0, 1], [0, -1]])[action]
        for axis, move in enumerate(PACE * np.asarray(action, float)):
            moved = np.clip(self.position + move * np.eye(2)[axis], -1, 1)
            if moved[1] >= GAP or not self.is_blocked(moved):
                self.position = moved
        seen = self.observe()
        reward = self.compute_reward(seen["achieved_goal"], seen["desired_goal"], {})
        return seen, float(reward), False, False, {"is_success": reward == 0}

    def is_blocked(self, moved):
        is_in_the_wall = abs(moved[0]) < WALL
        return {
            "none": False,
            "solid": is_in_the_wall,
            "rightwards": is_in_the_wall and moved[0] < self.position[0],
            "thin, rightwards": moved[0] < 0 <= self.position[0],
        }[self.wall]

    def compute_reward(self, achieved_goal, desired_goal, info):
        distance = np.linalg.norm(achieved_goal - desired_goal, axis=-1) / np.sqrt(self.copies)
        return -(distance > TOLERANCE * self.scale).astype(float)

    def observe(self):
        return {
            "observation": self.position.copy(),
            "achieved_goal": self.as_goal(self.position),
            "desired_goal": self.as_goal(self.goal),
        }

    def as_goal(self, position):
        return np.tile(position, self.copies) * self.scale + self.offset


gymnasium.register("Corridors-v0", Corridors, max_episode_steps=60)
