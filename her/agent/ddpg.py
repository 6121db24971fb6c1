"""DDPG (Lillicrap et al. 2015), as Plappert et al. 2018 use it beneath HER.

The critic learns Q(x, a) towards r + gamma Q'(x', pi'(x')), where primes mark the target networks
and the next state. The actor learns to raise Q(x, pi(x)). x is a state together with its goal.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor, nn

from her.agent.losses import Batch, Networks, loss
from her.agent.networks import Actor, Shapes
from her.base.arrays import Array


@dataclass(frozen=True)
class DDPG:
    action_l2: float

    needs_noise: ClassVar[bool] = False  # in its batches
    adds_action_noise: ClassVar[bool] = True
    values_are_returns: ClassVar[bool] = True  # and so the rewards bound them

    def stock_actor(self, shapes: Shapes) -> nn.Module:
        return Actor(shapes.inputs, shapes.actions, shapes.hidden_sizes)

    def networks(self, actor: nn.Module, critic: Callable[[], nn.Module]) -> dict[str, nn.Module]:
        return {"actor": actor, "critic": critic()}

    def act(self, actor: nn.Module, inputs: Tensor, noise: Sequence[Array]) -> Tensor:
        """In a training episode. `noise` is standard normal, for an actor that draws its action."""
        actions: Tensor = actor(inputs)
        return actions

    def is_due(self, network: str, update: int) -> bool:
        """Whether the network learns in this update."""
        return True

    @loss(trains="critic")
    def critic_loss(self, networks: Networks, batch: Batch) -> Tensor:
        targets = self.targets(networks, batch)
        values = networks.critic(batch.inputs, batch.actions)
        if batch.weights is not None:
            return batch.mean((values - targets).square())
        return nn.functional.mse_loss(values, targets.expand_as(values))

    @loss(trains="actor")
    def actor_loss(self, networks: Networks, batch: Batch) -> Tensor:
        actions = networks.actor(batch.inputs)
        values = networks.value(batch.inputs, actions)
        return self.action_penalty(actions) - values.mean()

    def targets(self, networks: Networks, batch: Batch) -> Tensor:
        """The Bellman targets, clipped to the returns that are possible."""
        with torch.no_grad():
            targets = batch.rewards + batch.discounts * self.next_values(networks, batch)
            return targets.clamp(*batch.return_bounds)

    def next_values(self, networks: Networks, batch: Batch) -> Tensor:
        target = networks.target
        values: Tensor = target.critic(batch.next_inputs, target.actor(batch.next_inputs))
        return values

    def action_penalty(self, actions: Tensor) -> Tensor:
        """It keeps the actor's tanh unsaturated."""
        return self.action_l2 * (actions * actions).mean()

    def columns(self, networks: Networks) -> dict[str, float]:
        """For the log, beside the losses."""
        return {}
