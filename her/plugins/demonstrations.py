"""Behaviour cloning with the Q filter, after Nair et al. 2018 (arXiv 1709.10089)."""

import torch
from torch import Tensor

from her.agent.losses import Batch, Networks
from her.config.settings import Config


def cloning_loss(networks: Networks, batch: Batch, config: Config) -> Tensor:
    """The squared distance from the demonstrated actions that the critic prefers to the actor's."""
    inputs, shown = batch.inputs[batch.is_demo], batch.actions[batch.is_demo]
    actions: Tensor = networks.actor(inputs)
    distances = (actions - shown).square().sum(dim=1)
    if config.q_filter:
        with torch.no_grad():
            gains = networks.first_critic(inputs, shown) - networks.first_critic(inputs, actions)
        distances = distances * (gains > 0)
    return config.bc_weight * distances.mean()
