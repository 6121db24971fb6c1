"""The losses of DDPG. To add one, write a function and list it below; autograd does the rest.

Each loss is a mean over the batch. The learner adds them up and takes one gradient, so a loss
trains exactly those networks that it uses in their trainable form.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from her.config import Config

Actor = Callable[[Tensor], Tensor]
Critic = Callable[[Tensor, Tensor], Tensor]


class Networks(NamedTuple):
    actor: Actor
    critic: Critic
    frozen_critic: Critic  # the critic's own weights, but no gradient reaches them
    target_actor: Actor
    target_critic: Critic


class Batch(NamedTuple):
    inputs: Tensor
    actions: Tensor
    rewards: Tensor
    discounts: Tensor
    next_inputs: Tensor
    return_bounds: tuple[float, float]


Loss = Callable[[Networks, Batch, Config], Tensor]


def critic_loss(networks: Networks, batch: Batch, config: Config) -> Tensor:
    """The mean squared error against the clipped Bellman target."""
    with torch.no_grad():
        next_actions = networks.target_actor(batch.next_inputs)
        next_values = networks.target_critic(batch.next_inputs, next_actions)
        targets = (batch.rewards + batch.discounts * next_values).clamp(*batch.return_bounds)
    return torch.nn.functional.mse_loss(networks.critic(batch.inputs, batch.actions), targets)


def actor_loss(networks: Networks, batch: Batch, config: Config) -> Tensor:
    """Minus the value of the actor's actions, plus a penalty that keeps its tanh unsaturated."""
    actions = networks.actor(batch.inputs)
    values = networks.frozen_critic(batch.inputs, actions)
    return config.action_l2 * (actions * actions).mean() - values.mean()


# Each name is also a column of progress.csv.
LOSSES: dict[str, Loss] = {loss.__name__: loss for loss in (critic_loss, actor_loss)}
