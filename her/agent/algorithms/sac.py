"""SAC (Haarnoja et al. 2018): twin critics, and an actor that is rewarded for its entropy too."""

from typing import Any

import torch
from torch import Tensor, nn

from her.agent.algorithm import Batch, Networks, loss
from her.agent.algorithms.ddpg import DDPG
from her.agent.networks import GaussianActor, Shapes, Temperature
from her.config.settings import TD3_SETTINGS


class SAC(DDPG):
    """A stochastic actor that also maximises its entropy, with twin critics."""

    n_critics = 2
    needs_noise = True
    adds_action_noise = False  # the actor has its own
    values_are_returns = False  # they hold entropy too
    ignored_settings = TD3_SETTINGS

    @property
    def initial_temperature(self) -> float:
        """`--initial-temperature` in the units of the critics' values."""
        return float(self.run.config.initial_temperature / self.run.config.reward_unit)

    def actor(self, shapes: Shapes) -> nn.Module:
        return GaussianActor(shapes.inputs, shapes.actions, shapes.hidden_sizes)

    def networks(self, shapes: Shapes) -> dict[str, nn.Module]:
        return {"temperature": Temperature(self.initial_temperature)}

    def explore(self, actor: Any, inputs: Tensor, noise: Tensor) -> Tensor:
        actions: Tensor = actor.sample(inputs, noise)[0]
        return actions

    def next_values(self, networks: Networks, batch: Batch) -> Tensor:
        """Return the lower of the two critics' values, plus the entropy of the next action."""
        actions, log_densities = networks.actor.sample(batch.next_inputs, batch.next_noise)
        values = networks.target.critic(batch.next_inputs, actions).amin(0)
        soft_values: Tensor = values - networks["temperature"]() * log_densities
        return soft_values

    @loss(trains="actor")
    def actor_loss(self, networks: Networks, batch: Batch) -> Tensor:
        actions, log_densities = networks.actor.sample(batch.inputs, batch.noise)
        values = self.actor_values(networks, batch.inputs, actions)
        soft_values: Tensor = values - networks["temperature"]() * log_densities
        return self.action_penalty(actions) - soft_values.mean()

    def actor_values(self, networks: Networks, inputs: Tensor, actions: Tensor) -> Tensor:
        """Return what the actor learns to raise, as (rows,): the lower of the critics' values."""
        values: Tensor = networks.critic(inputs, actions)
        return values.amin(0)

    @loss(trains="temperature")
    def temperature_loss(self, networks: Networks, batch: Batch) -> Tensor:
        """Raises the temperature while the actor's entropy is below its target."""
        with torch.no_grad():
            _, log_densities = networks.actor.sample(batch.inputs, batch.noise)
            excess = -log_densities.mean() - self.run.config.target_entropy
        weighted: Tensor = networks["temperature"].logarithm * excess
        return weighted

    def columns(self, networks: Networks) -> dict[str, float]:
        return {"temperature": networks["temperature"]().item()}
