"""DDPG (Lillicrap et al. 2015), as Plappert et al. 2018 use it beneath HER.

The critic learns Q(x, a) towards r + gamma Q'(x', pi'(x')), where primes mark the target networks
and the next state. That target is clipped to the returns that are possible. The actor learns to
raise Q(x, pi(x)), minus a penalty on large actions. x is a state together with its goal.
"""

import torch
from torch import Tensor, nn

from her.agent.algorithm import Algorithm, Batch, Networks, loss, over_heads
from her.agent.critics import stock_critic
from her.agent.networks import Shapes, saturation
from her.config.settings import SAC_SETTINGS, TD3_SETTINGS


class DDPG(Algorithm):
    """A deterministic actor and one critic, each with a target network."""

    action_kind = "continuous"
    takes_additions = True
    ignored_settings = TD3_SETTINGS | SAC_SETTINGS

    def critic(self, shapes: Shapes) -> nn.Module:
        return stock_critic(shapes)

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
        """Return the Bellman targets, as (rows,), clipped to the returns that are possible."""
        with torch.no_grad():
            targets = batch.rewards + batch.discounts * self.next_values(networks, batch)
            return targets.clamp(*batch.return_bounds)

    def next_values(self, networks: Networks, batch: Batch) -> Tensor:
        """Return the values that the targets bootstrap from, as (rows,)."""
        target = networks.target
        values: Tensor = target.critic(batch.next_inputs, target.actor(batch.next_inputs))
        return values

    def action_penalty(self, actions: Tensor) -> Tensor:
        """Return the penalty on large actions, which keeps the actor's tanh unsaturated."""
        penalty = self.action_l2 * (actions * actions).mean()
        weight = self.run.config.saturation_penalty
        return penalty + weight * saturation(actions) if weight else penalty

    @property
    def action_l2(self) -> float:
        """`--action-l2` in the units of the critic's values."""
        return float(self.run.config.action_l2 / self.run.config.reward_unit)

    def td_errors(self, networks: Networks, batch: Batch) -> Tensor:
        values = networks.critic(batch.inputs, batch.actions)
        return over_heads(self.targets(networks, batch) - values)
