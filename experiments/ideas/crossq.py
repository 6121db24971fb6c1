"""CrossQ (Bhatt et al. 2024): SAC with batch norm in its critics, and no target networks.

her train --algorithm experiments/ideas/crossq.py:CrossQ
"""

from itertools import pairwise

import torch
from torch import Tensor, nn

import her


class NormalisedCritic(nn.Module):
    def __init__(self, shapes: her.Shapes) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for n_in, n_out in pairwise([shapes.inputs + shapes.actions, *shapes.hidden_sizes, 1]):
            layers += [nn.BatchNorm1d(n_in, momentum=0.01), nn.Linear(n_in, n_out), nn.ReLU()]
        self.body = nn.Sequential(*layers[:-1])

    def forward(self, inputs: Tensor, actions: Tensor) -> Tensor:
        values: Tensor = self.body(torch.cat([inputs, actions], dim=1))
        return values.squeeze(1)


class CrossQ(her.SAC):
    def critic(self, shapes: her.Shapes) -> nn.Module:
        return NormalisedCritic(shapes)

    def is_due(self, network: str, update: int) -> bool:
        return network == "critic" or update % 3 == 0

    @her.loss(trains="critic")
    def critic_loss(self, networks: her.Networks, batch: her.Batch) -> Tensor:
        """One pass takes the steps and their successors, so both get the same statistics."""
        next_actions, log_densities = networks.actor.sample(batch.next_inputs, batch.next_noise)
        inputs = torch.cat([batch.inputs, batch.next_inputs])
        both = networks.critic(inputs, torch.cat([batch.actions, next_actions]))
        values, next_values = both.chunk(2, dim=1)
        soft_values = next_values.detach().amin(0) - networks["temperature"]() * log_densities
        return batch.mean((values - batch.rewards - batch.discounts * soft_values).square())

    def actor_values(self, networks: her.Networks, inputs: Tensor, actions: Tensor) -> Tensor:
        networks.critic.eval()  # the next loss finds it in train mode again
        return super().actor_values(networks, inputs, actions)
