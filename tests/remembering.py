"""Tasks and plugins for policies with state, and ways to run such policies."""

import json

import gymnasium
import numpy as np
import onnxruntime
import torch
from torch import nn
from toy_tasks import Point, box

import her


class Weighed(Point):
    """A simulator shows the point's `weight`, and a robot does not."""

    def __init__(self, weight=None, shows_weight=True, entry="weight", label=""):
        super().__init__()
        self.asked_weight, self.entry = weight, entry * shows_weight
        if self.entry:
            self.observation_space = gymnasium.spaces.Dict(
                {**self.observation_space, entry: box(1)}
            )
        if weight is not None and weight <= 0:
            raise ValueError("a weight is positive")

    def reset(self, *, seed=None, options=None):
        self.weight = self.asked_weight or np.random.default_rng(seed).uniform(1, 2)
        return super().reset(seed=seed)[0], {"weight": self.weight, "grip": [0.25, 0.5]}

    def step(self, action):
        return super().step(action / np.float32(self.weight))

    def set_goal(self, goal):
        self.goal = np.array(goal)

    def observe(self):
        return super().observe() | ({self.entry: np.array([self.weight])} if self.entry else {})

    def more_info(self, move):
        return {"weight": self.weight, "late": self.t} if self.t > 1 else {"weight": self.weight}


gymnasium.register("Weighed-v0", Weighed, max_episode_steps=15)


class Attention(nn.Module):
    def __init__(self, n_steps, step_size):
        super().__init__()
        self.embedding = nn.Linear(step_size, 8)
        self.times = nn.Parameter(torch.randn(n_steps, 8))
        self.layer = nn.TransformerEncoderLayer(8, 2, 16, dropout=0.0, batch_first=True)

    def forward(self, windows):
        return self.layer(self.embedding(windows) + self.times)[:, -1]


class Attending(her.Plugin):
    def memory(self, shapes):
        return Attention(*shapes.window)


def played(policy, env, seed):
    """The observations and the actions of one episode."""
    observations = [env.reset(seed=seed)[0]]
    actions = []
    policy.reset()
    is_over = False
    while not is_over:
        actions.append(policy(observations[-1]))
        observation, _, terminated, truncated, _ = env.step(actions[-1])
        observations.append(observation)
        is_over = terminated or truncated
    return observations[:-1], np.array(actions)


def along(policy, observations):
    policy.reset()
    return np.array([policy(observation) for observation in observations])


class Graph:
    """An ONNX file, called as a policy is, by what its metadata says."""

    def __init__(self, path):
        self.session = onnxruntime.InferenceSession(path)
        self.about = json.loads(self.session.get_modelmeta().custom_metadata_map["her"])

    def reset(self):
        state = self.about["inputs"].get("state", {})
        has_state = "next_state" in self.about["outputs"]
        self.state = (
            {"state": np.zeros([1, *state["shape"][1:]], state["dtype"])} if has_state else {}
        )

    def __call__(self, observation):
        inputs = {
            name: np.array([observation[about["entry"]]], about["dtype"])
            for name, about in self.about["inputs"].items()
            if "entry" in about
        }
        action, *following = self.session.run(None, inputs | self.state)
        self.state = dict(zip(self.state, following, strict=True))
        return action[0]
