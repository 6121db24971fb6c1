"""What a loss is given, and the losses of DDPG.

To add a loss, write a function and list it in algorithms.py; autograd does the rest. Each is a mean
over the batch. The learner adds them up and takes one gradient, so a loss trains exactly those
networks that it uses in their trainable form. It must depend on its arguments alone, since a GPU
replays its kernels without calling it again.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from her.config.settings import Config

Critic = Callable[[Tensor, Tensor], Tensor]
_UNUSED = torch.empty(0)


class Networks(NamedTuple):
    actor: Any  # from inputs to actions; SAC's can also `sample`
    critic: Critic
    frozen_critic: Critic  # the critic's own weights, but no gradient reaches them
    first_critic: Critic  # the frozen critic or, if that is twins, the first of them
    target_actor: Callable[[Tensor], Tensor]
    target_critic: Critic
    log_temperature: Tensor = _UNUSED


class Batch(NamedTuple):
    inputs: Tensor
    actions: Tensor
    rewards: Tensor
    discounts: Tensor
    next_inputs: Tensor
    return_bounds: tuple[float, float]
    # Standard normal, shaped like the actions. A loss that drew its own would differ by rank.
    noise: Tensor = _UNUSED
    next_noise: Tensor = _UNUSED
    is_demo: Tensor = _UNUSED


Loss = Callable[[Networks, Batch, Config], Tensor]


def critic_loss(networks: Networks, batch: Batch, config: Config) -> Tensor:
    with torch.no_grad():
        next_actions = networks.target_actor(batch.next_inputs)
        next_values = networks.target_critic(batch.next_inputs, next_actions)
    return bellman_error(networks, batch, next_values)


def actor_loss(networks: Networks, batch: Batch, config: Config) -> Tensor:
    actions = networks.actor(batch.inputs)
    values = networks.first_critic(batch.inputs, actions)
    return action_penalty(actions, config) - values.mean()


def bellman_error(networks: Networks, batch: Batch, next_values: Tensor) -> Tensor:
    """The critic's mean squared error against the clipped Bellman target."""
    targets = (batch.rewards + batch.discounts * next_values).clamp(*batch.return_bounds)
    values = networks.critic(batch.inputs, batch.actions)
    return torch.nn.functional.mse_loss(values, targets.expand_as(values))


def action_penalty(actions: Tensor, config: Config) -> Tensor:
    """It keeps the actor's tanh unsaturated."""
    return config.action_l2 * (actions * actions).mean()
