"""SAC whose critics give quantiles, with the highest dropped from the target (Kuznetsov 2020).

her train --plugins experiments/ideas/tqc.py:Tqc
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

import her


class QuantileCritic(nn.Module):
    def __init__(self, shapes: her.Shapes, quantiles: int) -> None:
        super().__init__()
        self.body = her.Mlp([shapes.inputs + shapes.actions, *shapes.hidden_sizes, quantiles])

    def forward(self, inputs: Tensor, actions: Tensor) -> Tensor:
        values: Tensor = self.body(torch.cat([inputs, actions], dim=1))
        return values.T  # (quantiles, rows). SAC has twins, and so gets (2, quantiles, rows)


@dataclass
class Tqc(her.Plugin):
    quantiles: int = 25
    dropped: int = 2  # of each critic's quantiles

    def settings(self, env: her.Env) -> dict[str, str]:
        return {"algorithm": "sac"}

    def critic(self, shapes: her.Shapes) -> nn.Module:
        return QuantileCritic(shapes, self.quantiles)

    @her.loss(trains="critic")
    def critic_loss(self, networks: her.Networks, batch: her.Batch) -> Tensor:
        with torch.no_grad():
            actions, log_densities = networks.actor.sample(batch.next_inputs, batch.next_noise)
            pooled = networks.target.critic(batch.next_inputs, actions).flatten(0, 1)
            kept = pooled.sort(dim=0).values[: 2 * (self.quantiles - self.dropped)]
            soft = kept - networks["temperature"]() * log_densities
            targets = batch.rewards + batch.discounts * soft
        errors = targets - networks.critic(batch.inputs, batch.actions)[:, :, None]
        levels = (torch.arange(self.quantiles, device=errors.device) + 0.5) / self.quantiles
        huber = nn.functional.huber_loss(errors, torch.zeros_like(errors), reduction="none")
        return batch.mean((levels[:, None, None] - (errors < 0).float()).abs() * huber)

    @her.loss(trains="actor")
    def actor_loss(self, networks: her.Networks, batch: her.Batch) -> Tensor:
        """On the mean of all quantiles, where SAC takes the lower twin."""
        actions, log_densities = networks.actor.sample(batch.inputs, batch.noise)
        values = networks.critic(batch.inputs, actions).mean(dim=(0, 1))
        soft: Tensor = values - networks["temperature"]() * log_densities
        return -soft.mean()
