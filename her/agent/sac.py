"""The losses of SAC (Haarnoja et al. 2018). A critic here gives two rows of values."""

import torch
from torch import Tensor

from her.agent.losses import Batch, Networks, action_penalty, bellman_error
from her.config.settings import Config


def critic_loss(networks: Networks, batch: Batch, config: Config) -> Tensor:
    """The target takes the lower of two values, plus the entropy of the next action."""
    with torch.no_grad():
        next_actions, log_densities = networks.actor.sample(batch.next_inputs, batch.next_noise)
        next_values = networks.target_critic(batch.next_inputs, next_actions).amin(0)
        soft_values = next_values - networks.log_temperature.exp() * log_densities
    return bellman_error(networks, batch, soft_values)


def actor_loss(networks: Networks, batch: Batch, config: Config) -> Tensor:
    actions, log_densities = networks.actor.sample(batch.inputs, batch.noise)
    values = networks.frozen_critic(batch.inputs, actions).amin(0)
    soft_values: Tensor = values - networks.log_temperature.detach().exp() * log_densities
    return action_penalty(actions, config) - soft_values.mean()


def temperature_loss(networks: Networks, batch: Batch, config: Config) -> Tensor:
    """Raises the temperature while the actor's entropy is below its target."""
    target = -batch.actions.shape[1] if config.target_entropy == "auto" else config.target_entropy
    with torch.no_grad():
        excess: Tensor = -networks.actor.sample(batch.inputs, batch.noise)[1].mean() - target
    return networks.log_temperature * excess
