"""The task, the strategy and the plugin that the frozen fixtures name. They must not change."""

import gymnasium
import numpy as np
from gymnasium import spaces
from torch import nn

import her


class Rail(gymnasium.Env):
    """In millimetres from a far origin, with a prize, and a penalty at the ends."""

    def __init__(self, origin=0.0, penalty=0.0):
        self.origin, self.penalty = origin, penalty
        rail = spaces.Box(-np.inf, np.inf, (1,), np.float64)
        self.observation_space = spaces.Dict(
            observation=rail, achieved_goal=rail, desired_goal=rail
        )
        self.action_space = spaces.Box(-20.0, 20.0, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.at, self.mark = self.origin + self.np_random.uniform(0, 100, (2, 1))
        return self.observe(), {}

    def step(self, action):
        self.at = np.clip(self.at + action, self.origin, self.origin + 100)
        reward = float(self.compute_reward(self.at, self.mark, {}))
        penalty = self.penalty * (self.at[0] - self.origin in (0, 100))
        return self.observe(), reward - penalty, False, False, {"is_success": reward > 0}

    def compute_reward(self, achieved, desired, info):
        return 2.0 * (np.abs(achieved - desired)[..., 0] < 5)

    def observe(self):
        return {"observation": self.at, "achieved_goal": self.at, "desired_goal": self.mark}


gymnasium.register("Rail-v0", Rail, max_episode_steps=10)


class Counting:
    def __init__(self, context):
        self.calls = 0

    def __call__(self, steps, rng):
        self.calls += 1
        return steps.achieved_at(steps.length)

    def columns(self):
        return {"calls": self.calls}

    def state_dict(self):
        return {"calls": [self.calls]}

    def load_state_dict(self, state):
        (self.calls,) = state["calls"]


class Ranked(getattr(her, "Plugin", object)):  # format 1 has no plugins
    def __init__(self):
        self.seen = {}

    def actor(self, shapes):
        return nn.Sequential(nn.Linear(shapes.inputs, shapes.actions), nn.Tanh())

    def store(self, episode, rng):
        self.seen[len(self.seen)] = (len(episode),)
        return {"rank": np.full(len(episode), len(self.seen))}

    def draw(self, buffer, count, rng):
        return buffer.draw(count, rng, by="rank")

    def columns(self):
        return {"seen": len(self.seen)}

    def end_cycle(self, controls):
        controls.rates["critic"] /= 2
