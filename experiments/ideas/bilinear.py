"""A critic that is a dot product: Q(s, a, g) = f(s, a) . phi(s, g) (Hong et al. 2022).

her train --plugins experiments/ideas/bilinear.py:Bilinear
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

import her


class BilinearCritic(nn.Module):
    def __init__(self, shapes: her.Shapes, rank: int) -> None:
        super().__init__()
        self.state = shapes.state
        self.f = her.Mlp([len(shapes.state) + shapes.actions, *shapes.hidden_sizes, rank])
        self.phi = her.Mlp([shapes.inputs, *shapes.hidden_sizes, rank])

    def forward(self, inputs: Tensor, actions: Tensor) -> Tensor:
        effect: Tensor = self.f(torch.cat([inputs[:, self.state], actions], dim=1))
        direction: Tensor = self.phi(inputs)
        return (effect * direction).sum(dim=1)


@dataclass
class Bilinear(her.Plugin):
    rank: int = 16

    def critic(self, shapes: her.Shapes) -> nn.Module:
        return BilinearCritic(shapes, self.rank)
