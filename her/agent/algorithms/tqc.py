"""TQC (Kuznetsov et al. 2020): SAC whose critics give quantiles, of which the highest are cut."""

import torch
from torch import Tensor, nn

from her.agent.algorithm import Batch, Networks, loss
from her.agent.algorithms.sac import SAC
from her.agent.networks import Critic, Shapes
from her.base.errors import InputError


class TQC(SAC):
    """SAC with truncated quantile critics."""

    ignored_settings = SAC.ignored_settings | {"metric_features", "clip_return"}

    def __init__(self, quantiles: int = 25, dropped: int = 2) -> None:
        """Each critic gives `quantiles` values, and targets drop the `dropped` highest of each."""
        if not (type(quantiles) is type(dropped) is int and 0 <= dropped < quantiles):
            raise InputError("TQC needs whole numbers with 0 <= dropped < quantiles.")
        self.quantiles = quantiles
        self.dropped = dropped

    def critic(self, shapes: Shapes) -> nn.Module:
        return Critic(
            shapes.inputs, shapes.actions, shapes.hidden_sizes, shapes.layer_norm, self.quantiles
        )

    @loss(trains="critic")
    def critic_loss(self, networks: Networks, batch: Batch) -> Tensor:
        """The quantile Huber loss. The critics' values are (critics, quantiles, rows)."""
        with torch.no_grad():
            actions, log_densities = networks.actor.sample(batch.next_inputs, batch.next_noise)
            values = networks.target.critic(batch.next_inputs, actions)
            n_kept = len(values) * (self.quantiles - self.dropped)
            kept = values.flatten(0, 1).sort(dim=0).values[:n_kept]
            soft_values = kept - networks["temperature"]() * log_densities
            targets = batch.rewards + batch.discounts * soft_values
        errors = targets - networks.critic(batch.inputs, batch.actions)[:, :, None]
        levels = (torch.arange(self.quantiles, device=errors.device) + 0.5) / self.quantiles
        huber = nn.functional.huber_loss(errors, torch.zeros_like(errors), reduction="none")
        return batch.mean((levels[:, None, None] - (errors < 0).float()).abs() * huber)

    def actor_values(self, networks: Networks, inputs: Tensor, actions: Tensor) -> Tensor:
        values: Tensor = networks.critic(inputs, actions)
        return values.mean(dim=(0, 1))
