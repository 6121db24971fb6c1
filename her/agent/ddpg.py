"""DDPG (Lillicrap et al. 2015), as Plappert et al. 2018 use it beneath HER.

The critic learns Q(x, a) towards r + gamma Q'(x', pi'(x')), where primes mark the target networks
and the next state. The actor learns to raise Q(x, pi(x)). x is a state together with its goal.
"""

import torch
from torch import Tensor, nn

from her.agent.algorithm import Algorithm
from her.agent.losses import Batch, Networks, loss, over_heads
from her.agent.metric_critic import MetricCritic
from her.agent.networks import Critic, Shapes
from her.agent.squashing import before_tanh
from her.config.settings import SAC_SETTINGS, TD3_SETTINGS
from her.config.units import per_reward_unit


class DDPG(Algorithm):
    """A deterministic actor and one critic, each with a target network."""

    action_kind = "continuous"
    takes_additions = True
    ignored_settings = TD3_SETTINGS | SAC_SETTINGS

    @property
    def action_l2(self) -> float:
        return per_reward_unit(self.run.config, "action_l2", self.run.scales.reward)

    def critic(self, shapes: Shapes) -> nn.Module:
        if features := self.run.config.metric_features:
            return MetricCritic(shapes, features)
        return Critic(shapes.inputs, shapes.actions, shapes.hidden_sizes, shapes.layer_norm)

    def is_due(self, network: str, update: int) -> bool:
        return network != "actor" or update % self.run.config.actor_interval == 0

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
        if weight := self.run.config.saturation_penalty:
            # The slope of the first term vanishes with that of the tanh. This one's does not.
            before = before_tanh(actions)
            penalty = penalty + weight * (before * before).mean()
        return penalty

    def td_errors(self, networks: Networks, batch: Batch) -> Tensor:
        values = networks.critic(batch.inputs, batch.actions)
        return over_heads(self.targets(networks, batch) - values)
