"""Contrastive RL (Eysenbach et al. 2022). It uses no reward.

her train --algorithm experiments/ideas/contrastive.py:Contrastive

The critic learns to tell a goal from a step's own future from those of the batch's other steps.
"""

import numpy as np
import torch
from torch import Tensor, nn

import her


class DiscountedFuture(her.Plugin):
    def settings(self, env: her.Env) -> dict[str, object]:
        """Every goal is a hindsight goal, and no input mixes the goal with the state."""
        return {"replay_k": 1e9, "n_step": 1, "goal_offset": False, "offset_only": False}

    def relabel(self, steps: her.Steps, rng: np.random.Generator) -> her.Array:
        ahead = rng.geometric(1 - float(self.run.config.gamma), len(steps))
        # The remainder is geometric too, and is cut off at the episode's end.
        return steps.achieved_at(steps.t + 1 + (ahead - 1) % (steps.length - steps.t))


class InnerProduct(nn.Module):
    def __init__(self, shapes: her.Shapes, features: int = 64) -> None:
        super().__init__()
        self.state, self.goal, sizes = shapes.state, shapes.goal, [*shapes.hidden_sizes, features]
        self.phi = her.Mlp([len(self.state) + shapes.actions, *sizes], shapes.layer_norm)
        self.psi = her.Mlp([len(self.goal), *sizes], shapes.layer_norm)

    def pairs(self, inputs: Tensor, actions: Tensor) -> Tensor:
        """The logit of each row's step with each row's goal: (rows, rows)."""
        steps: Tensor = self.phi(torch.cat([inputs[:, self.state], actions], dim=1))
        return steps @ torch.t(self.psi(inputs[:, self.goal]))

    def forward(self, inputs: Tensor, actions: Tensor) -> Tensor:
        return self.pairs(inputs, actions).diagonal()[None]  # one head


class Contrastive(her.SAC):
    plugins = (DiscountedFuture,)
    n_critics = 1

    def critic(self, shapes: her.Shapes) -> nn.Module:
        return InnerProduct(shapes)

    @her.loss(trains="critic")
    def critic_loss(self, networks: her.Networks, batch: her.Batch) -> Tensor:
        logits = networks.critic.pairs(batch.inputs, batch.actions)
        is_own_future = torch.eye(len(logits), device=logits.device)
        return nn.functional.binary_cross_entropy_with_logits(logits, is_own_future)
