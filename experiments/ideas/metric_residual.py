"""A metric residual critic (Liu et al. 2023): minus a quasimetric from (s, a) to (s, g).

her train --plugins experiments/ideas/metric_residual.py:MetricResidual

Its values are never above 0, so it suits tasks whose rewards are costs.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

import her


class QuasimetricCritic(nn.Module):
    def __init__(self, shapes: her.Shapes, features: int) -> None:
        super().__init__()
        self.state, width = shapes.state, shapes.hidden_sizes[0]
        self.start = her.Mlp([len(shapes.state) + shapes.actions, width, width], shapes.layer_norm)
        self.end = her.Mlp([shapes.inputs, width, width], shapes.layer_norm)
        self.symmetric = her.Mlp([width, width, features])
        self.asymmetric = her.Mlp([width, width, features])

    def forward(self, inputs: Tensor, actions: Tensor) -> Tensor:
        start = self.start(torch.cat([inputs[:, self.state], actions], dim=1))
        both = torch.stack([start, self.end(inputs)]).relu()
        (x, y), (u, v) = self.symmetric(both), self.asymmetric(both)
        distances: Tensor = (x - y).norm(dim=1) + (u - v).relu().amax(dim=1)
        return -distances


@dataclass
class MetricResidual(her.Plugin):
    features: int = 16

    def critic(self, shapes: her.Shapes) -> nn.Module:
        return QuasimetricCritic(shapes, self.features)
