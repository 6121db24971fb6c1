"""The critic's loss of TD3 (Fujimoto et al. 2018). A critic here gives two rows of values."""

import torch
from torch import Tensor

from her.agent.losses import Batch, Networks, bellman_error
from her.config.settings import Config


def critic_loss(networks: Networks, batch: Batch, config: Config) -> Tensor:
    """The target takes the lower of two values, of an action that noise has smoothed."""
    with torch.no_grad():
        limit = config.target_noise_clip
        noise = (config.target_noise * batch.next_noise).clamp(-limit, limit)
        next_actions = (networks.target_actor(batch.next_inputs) + noise).clamp(-1, 1)
        next_values = networks.target_critic(batch.next_inputs, next_actions).amin(0)
    return bellman_error(networks, batch, next_values)
