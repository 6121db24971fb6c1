"""A policy of two levels, whose upper one sets a subgoal and holds it (after Nachum et al. 2018).

    her train --algorithm experiments/ideas/two_levels.py:TwoLevels --preset tuned --n-step 3

A subgoal is where the state should be --n-step steps on. The lower level never sees the goal, and
learns which action led to a state. Both levels together learn to raise DDPG's critic.
"""

import torch
from torch import Tensor, nn

import her


class TwoLevelActor(nn.Module):
    goal_free: Tensor

    def __init__(self, shapes: her.Shapes, held_steps: int) -> None:
        super().__init__()
        size = len(shapes.state)
        self.register_buffer("goal_free", torch.tensor(shapes.state))
        self.held_steps = held_steps
        self.state_size = 1 + size  # the steps that are left, and the subgoal
        self.upper = her.Mlp([shapes.inputs, *shapes.hidden_sizes, size])
        self.lower = her.Mlp([2 * size, *shapes.hidden_sizes, shapes.actions])

    def forward(self, inputs: Tensor) -> Tensor:
        return self.towards(inputs, self.subgoals(inputs))

    def subgoals(self, inputs: Tensor) -> Tensor:
        return torch.add(self.places(inputs), self.upper(inputs))

    def places(self, inputs: Tensor) -> Tensor:
        return inputs.index_select(1, self.goal_free)

    def towards(self, inputs: Tensor, subgoals: Tensor) -> Tensor:
        here = self.places(inputs)
        return torch.tanh(self.lower(torch.cat([here, subgoals - here], dim=1)))

    def step(self, inputs: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        left, held = state[:, :1], state[:, 1:]
        subgoals = torch.where(left == 0, self.subgoals(inputs), held)
        left = torch.where(left == 0, self.held_steps, left) - 1
        return self.towards(inputs, subgoals), torch.cat([left, subgoals], dim=1)


class TwoLevels(her.DDPG):
    def actor(self, shapes: her.Shapes) -> nn.Module:
        return TwoLevelActor(shapes, self.run.config.n_step)

    @her.loss(trains="actor")
    def lower_loss(self, networks: her.Networks, batch: her.Batch) -> Tensor:
        actor = networks.actor
        actions = actor.towards(batch.inputs, actor.places(batch.next_inputs))
        return nn.functional.mse_loss(actions, batch.actions)
