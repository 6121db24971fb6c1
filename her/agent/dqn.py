"""DQN for discrete actions, double (van Hasselt et al. 2016) and duelling (Wang et al. 2016).

One network learns Q(x, a) towards r + gamma Q'(x', a'), where a' is its own best action in the next
state and Q' is the target network. It stands in the actor's place, since its best action is the
policy. With a dataset, it also lowers the values of actions that the data lack (Kumar et al. 2020).
"""

import torch
from torch import Tensor, nn

from her.agent.algorithm import Algorithm
from her.agent.losses import Batch, Networks, loss
from her.agent.networks import Mlp, Shapes


class QNetwork(nn.Module):
    """Q(x, a) = V(x) + the sum over a's entries of A(x, entry) minus its mean (Wang et al. 2016).

    Called, it is an actor that gives the best action, one-hot. As Q is a sum, that is the best
    choice for each entry.
    """

    def __init__(self, shapes: Shapes) -> None:
        super().__init__()
        self.choices = shapes.choices
        sizes = [shapes.inputs, *shapes.hidden_sizes, 1 + shapes.actions]
        self.duelling = Mlp(sizes, shapes.layer_norm)

    def forward(self, inputs: Tensor) -> Tensor:
        entries = self.advantages(inputs)[1]
        choices = (torch.arange(one.shape[-1], device=inputs.device) for one in entries)
        best = [x.argmax(-1, keepdim=True) == one for x, one in zip(entries, choices, strict=True)]
        return torch.cat(best, dim=-1).float()

    def value(self, inputs: Tensor, actions: Tensor) -> Tensor:
        values, entries = self.advantages(inputs)
        return values + (torch.cat(entries, dim=-1) * actions).sum(-1)

    def advantages(self, inputs: Tensor) -> tuple[Tensor, list[Tensor]]:
        """V as (rows,), and for each entry of an action the advantages as (rows, choices)."""
        values, *entries = self.duelling(inputs).split([1, *self.choices], dim=-1)
        return values[:, 0], [one - one.mean(-1, keepdim=True) for one in entries]


class DQN(Algorithm):
    """Double and duelling Q-learning, for discrete actions."""

    adds_action_noise = False  # it explores by --random-eps alone

    def __init__(self, caution: float = 0.1) -> None:
        """`caution` weighs the conservative term, which only a run with a dataset has."""
        self.caution = float(caution)

    def actor(self, shapes: Shapes) -> nn.Module:
        return QNetwork(shapes)

    @loss(trains="actor")
    def critic_loss(self, networks: Networks, batch: Batch) -> Tensor:
        errors = batch.mean(self.td_errors(networks, batch).square())
        if not self.run.config.dataset:
            return errors
        entries = networks.actor.advantages(batch.inputs)[1]
        log_odds = torch.cat([one.log_softmax(-1) for one in entries], dim=-1)
        return errors - self.caution * (log_odds * batch.actions).sum(-1).mean()

    def td_errors(self, networks: Networks, batch: Batch) -> Tensor:
        with torch.no_grad():
            following = networks.target.value(batch.next_inputs, networks.actor(batch.next_inputs))
            targets = (batch.rewards + batch.discounts * following).clamp(*batch.return_bounds)
        return targets - networks.value(batch.inputs, batch.actions)
