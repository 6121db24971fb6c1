"""An actor with a state of its own, and ways to call any policy along the ledger's episodes."""

import numpy as np
import torch

import her
from ledger.observations import observation_at


class SmoothedActor(torch.nn.Module):
    """Each action is the mean of the network's and the one before."""

    def __init__(self, shapes):
        super().__init__()
        self.body = her.Mlp([shapes.inputs, *shapes.hidden_sizes, shapes.actions])
        self.state_size = shapes.actions

    def forward(self, inputs):
        return self.body(inputs).tanh()

    def step(self, inputs, state):
        actions = (self(inputs) + state) / 2
        return actions, actions


class Smoothed(her.Plugin):
    def actor(self, shapes):
        return SmoothedActor(shapes)


def loaded(path):
    return her.load_policy(path, plugins=[Smoothed])


def actions_along(policy, episodes):
    """The policy's action at each step of each episode, in turn."""
    actions = []
    for episode in episodes:
        policy.reset()
        actions += [policy(observation_at(episode, t)) for t in range(len(episode))]
    return np.array(actions)
