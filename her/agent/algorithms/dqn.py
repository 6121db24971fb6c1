"""DQN for discrete actions, double (van Hasselt et al. 2016) and duelling (Wang et al. 2016).

One network learns Q(x, a) towards r + gamma Q'(x', a'), where a' is its own best action in the next
state and Q' is the target network. It stands in the actor's place, since its best action is the
policy. With a dataset, it also lowers the values of actions that the data lack (Kumar et al. 2020).
"""

import math

import torch
from torch import Tensor, nn

from her.agent.algorithm import Algorithm, Batch, Networks, loss
from her.agent.networks import Mlp, Shapes
from her.config.settings import SAC_SETTINGS, TD3_SETTINGS

_MOST_COMBINATIONS = 256  # of the entries of an action that share a head
_FOR_AN_ACTOR = {
    *("actor_interval", "action_l2", "relative_action_l2", "saturation_penalty"),
    *("noise_correlation", "metric_features", "q_filter"),
}


class QNetwork(nn.Module):
    """Q(x, a) = V(x) + the sum over the heads of A(x, a) minus its mean (Wang et al. 2016).

    A head values each combination of some entries of an action, and most tasks need only one.
    Called, it is an actor that gives the best action, one-hot for each entry.
    """

    def __init__(self, shapes: Shapes) -> None:
        super().__init__()
        self.choices = shapes.choices
        most = 1 if shapes.network_format == 3 else _MOST_COMBINATIONS
        self.heads = _grouped(shapes.choices, most)  # for each, the choices of its entries
        self.head_sizes = [math.prod(head) for head in self.heads]
        sizes = [shapes.inputs, *shapes.hidden_sizes, 1 + sum(self.head_sizes)]
        self.duelling = Mlp(sizes, shapes.layer_norm)

    def forward(self, inputs: Tensor) -> Tensor:
        entries = []
        for head, advantages in zip(self.heads, self.advantages(inputs)[1], strict=True):
            best = advantages.argmax(-1, keepdim=True)
            for place, count in enumerate(head):
                choice = best // math.prod(head[place + 1 :]) % count
                entries.append(choice == torch.arange(count, device=inputs.device))
        return torch.cat(entries, dim=-1).float()

    def value(self, inputs: Tensor, actions: Tensor) -> Tensor:
        values, advantages = self.advantages(inputs)
        return values + (torch.cat(advantages, dim=-1) * self._combinations(actions)).sum(-1)

    def advantages(self, inputs: Tensor) -> tuple[Tensor, list[Tensor]]:
        """V as (rows,), and for each head the advantages as (rows, combinations)."""
        values, *heads = self.duelling(inputs).split([1, *self.head_sizes], dim=-1)
        return values[:, 0], [head - head.mean(-1, keepdim=True) for head in heads]

    def log_odds(self, inputs: Tensor, actions: Tensor) -> Tensor:
        """The logarithm of each action's probability under the softmax of Q."""
        _, advantages = self.advantages(inputs)
        by_head = [head.log_softmax(-1) for head in advantages]
        return (torch.cat(by_head, dim=-1) * self._combinations(actions)).sum(-1)

    def _combinations(self, actions: Tensor) -> Tensor:
        """Actions that are one-hot for each entry, as one-hot for each head."""
        entries = iter(actions.split(self.choices, dim=-1))  # type: ignore[no-untyped-call]
        heads = []
        for head in self.heads:
            combined = next(entries)
            for _ in head[1:]:
                combined = (combined[..., None] * next(entries)[..., None, :]).flatten(-2)
            heads.append(combined)
        return torch.cat(heads, dim=-1)


def _grouped(choices: tuple[int, ...], most_combinations: int) -> list[list[int]]:
    groups: list[list[int]] = []
    for count in choices:
        if groups and math.prod(groups[-1]) * count <= most_combinations:
            groups[-1].append(count)
        else:
            groups.append([count])
    return groups


class DQN(Algorithm):
    """Double and duelling Q-learning, for discrete actions."""

    adds_action_noise = False  # it explores by --random-eps alone
    action_kind = "discrete"
    has_one_network = True
    ignored_settings = TD3_SETTINGS | SAC_SETTINGS | _FOR_AN_ACTOR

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
        log_odds: Tensor = networks.actor.log_odds(batch.inputs, batch.actions)
        return errors - self.caution * log_odds.mean()

    def td_errors(self, networks: Networks, batch: Batch) -> Tensor:
        with torch.no_grad():
            following = networks.target.value(batch.next_inputs, networks.actor(batch.next_inputs))
            targets = (batch.rewards + batch.discounts * following).clamp(*batch.return_bounds)
        return targets - networks.value(batch.inputs, batch.actions)
