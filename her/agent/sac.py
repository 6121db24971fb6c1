"""SAC (Haarnoja et al. 2018): twin critics, and an actor that is paid for its entropy too."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

from her.agent.ddpg import DDPG
from her.agent.losses import Batch, Networks, loss
from her.agent.networks import GaussianActor, Shapes, Temperature, TwinCritic
from her.base.arrays import Array


@dataclass(frozen=True)
class SAC(DDPG):
    initial_temperature: float
    target_entropy: float | Literal["auto"]

    needs_noise = True
    adds_action_noise = False  # the actor has its own
    values_are_returns = False  # they hold entropy too

    def stock_actor(self, shapes: Shapes) -> nn.Module:
        return GaussianActor(shapes.inputs, shapes.actions, shapes.hidden_sizes)

    def networks(self, actor: nn.Module, critic: Callable[[], nn.Module]) -> dict[str, nn.Module]:
        twins, temperature = TwinCritic(critic(), critic()), Temperature(self.initial_temperature)
        return {"actor": actor, "critic": twins, "temperature": temperature}

    def act(self, actor: Any, inputs: Tensor, noise: Sequence[Array]) -> Tensor:
        actions: Tensor = actor.sample(inputs, inputs.new_tensor(np.array(noise)))[0]
        return actions

    def next_values(self, networks: Networks, batch: Batch) -> Tensor:
        """The lower of two values, plus the entropy of the next action."""
        actions, log_densities = networks.actor.sample(batch.next_inputs, batch.next_noise)
        values = networks.target.critic(batch.next_inputs, actions).amin(0)
        soft_values: Tensor = values - networks["temperature"]() * log_densities
        return soft_values

    @loss(trains="actor")
    def actor_loss(self, networks: Networks, batch: Batch) -> Tensor:
        actions, log_densities = networks.actor.sample(batch.inputs, batch.noise)
        values = networks.critic(batch.inputs, actions).amin(0)
        soft_values: Tensor = values - networks["temperature"]() * log_densities
        return self.action_penalty(actions) - soft_values.mean()

    @loss(trains="temperature")
    def temperature_loss(self, networks: Networks, batch: Batch) -> Tensor:
        """Raises the temperature while the actor's entropy is below its target."""
        target = -batch.actions.shape[1] if self.target_entropy == "auto" else self.target_entropy
        with torch.no_grad():
            excess = -networks.actor.sample(batch.inputs, batch.noise)[1].mean() - target
        weighted: Tensor = networks["temperature"].logarithm * excess
        return weighted

    def columns(self, networks: Networks) -> dict[str, float]:
        return {"temperature": networks["temperature"]().item()}
