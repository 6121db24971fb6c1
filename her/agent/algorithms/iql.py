"""Implicit Q-learning (Kostrikov et al. 2022), for logged data.

No target holds the value of an action that the data lack. V(x) learns an upper expectile of
Q'(x, a) over the logged actions, and Q(x, a) learns towards r + gamma V(x'). The actor raises Q,
and stays near the logged actions (Fujimoto and Gu 2021; Park et al. 2024).
"""

import torch
from torch import Tensor, nn

from her.agent.algorithm import Batch, Networks, loss
from her.agent.algorithms.ddpg import DDPG
from her.agent.networks import Mlp, Shapes
from her.base.errors import InputError

_SMALL_SQUARED_ERROR = 0.05  # of actions in [-1, 1]. Beyond it, the cloning cost flattens.
_CLONING = 2.0
_MOST_CLONING = 4.0
_STEPS_FOR_MOST_CLONING = 8  # of a return


class IQL(DDPG):
    """Implicit Q-learning, for logged data."""

    def __init__(self, expectile: float = 0.9, cloning: float | None = None) -> None:
        """`cloning` weighs the cost of leaving the logged action, in reward units."""
        if cloning is None:
            cloning = self._usual_cloning()
        if not (0 < expectile < 1 and cloning >= 0):
            raise InputError("IQL needs an expectile between 0 and 1, and cloning from 0 up.")
        self.expectile = expectile
        self.cloning = cloning

    def networks(self, shapes: Shapes) -> dict[str, nn.Module]:
        return {"state_value": Mlp([shapes.inputs, *shapes.hidden_sizes, 1], shapes.layer_norm)}

    def next_values(self, networks: Networks, batch: Batch) -> Tensor:
        values: Tensor = networks["state_value"](batch.next_inputs)[:, 0]
        return values

    @loss(trains="state_value")
    def value_loss(self, networks: Networks, batch: Batch) -> Tensor:
        logged = networks.target.value(batch.inputs, batch.actions)
        errors = logged - networks["state_value"](batch.inputs)[:, 0]
        return batch.mean(torch.where(errors > 0, self.expectile, 1 - self.expectile) * errors**2)

    @loss(trains="actor")
    def actor_loss(self, networks: Networks, batch: Batch) -> Tensor:
        actions = networks.actor(batch.inputs)
        # A squared cost would average skilled actions with random ones. This seeks their mode.
        costs = ((actions - batch.actions).square().mean(dim=1) / _SMALL_SQUARED_ERROR).log1p()
        losses: Tensor = self.cloning * costs - networks.value(batch.inputs, actions)
        return self.action_penalty(actions) + losses.mean()

    def _usual_cloning(self) -> float:
        config = self.run.config
        if not (config.desired_share or config.goal_noise):
            return _CLONING
        # Under goals that no episode reached, the critic must lead. But a logged action foretells
        # those after it, so the slope of Q grows with the steps of a return.
        return _MOST_CLONING * float(min(config.n_step / _STEPS_FOR_MOST_CLONING, 1)) ** 2
