"""DroQ (Hiraoka et al. 2022): SAC with dropout and layer norm in its critics.

her train --algorithm experiments/ideas/droq.py:DroQ

It is made for many critic updates a step: raise --n-batches, and `actor_every` with it.
"""

from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn

import her


class DropoutCritic(nn.Module):
    def __init__(self, shapes: her.Shapes, dropout: float) -> None:
        super().__init__()
        self.body = nn.Sequential()
        for n_in, n_out in pairwise([shapes.inputs + shapes.actions, *shapes.hidden_sizes]):
            self.body.extend(
                [nn.Linear(n_in, n_out), nn.Dropout(dropout), nn.LayerNorm(n_out), nn.ReLU()]
            )
        self.body.append(nn.Linear(shapes.hidden_sizes[-1], 1))

    def forward(self, inputs: Tensor, actions: Tensor) -> Tensor:
        values: Tensor = self.body(torch.cat([inputs, actions], dim=1))
        return values.squeeze(1)


@dataclass
class DroQ(her.SAC):
    dropout: float = 0.01
    actor_every: int = 3  # critic updates

    def critic(self, shapes: her.Shapes) -> nn.Module:
        return DropoutCritic(shapes, self.dropout)

    def is_due(self, network: str, update: int) -> bool:
        return network == "critic" or update % self.actor_every == 0

    def actor_values(self, networks: her.Networks, inputs: Tensor, actions: Tensor) -> Tensor:
        values: Tensor = networks.critic(inputs, actions)
        return values.mean(dim=0)
