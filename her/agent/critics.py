"""The stock critic: the plain one, or with `--metric-features` the metric one."""

from torch import Tensor, nn

from her.agent.networks import Critic, Mlp, Shapes
from her.agent.restricted import Restricted

_SMALLEST_SQUARE = 1e-8  # keeps the slope of the square root finite


def stock_critic(shapes: Shapes) -> nn.Module:
    if shapes.metric_features:
        return MetricCritic(shapes, shapes.metric_features)
    return Critic(shapes.inputs, shapes.actions, shapes.hidden_sizes, shapes.layer_norm)


class MetricCritic(nn.Module):
    """Values an action by how far from the goal it leads, after Liu et al. 2023.

    One tower sees the state and the action, and not the goal. So what it learns of an action, such
    as that it moves an object, holds under every goal.

    Q = b - |u| - max(v, 0), where (u, v, b) is the difference of the two towers' outputs.
    The norm is a symmetric distance, and the maximum an asymmetric one. b lets a value be positive.
    """

    def __init__(self, shapes: Shapes, features: int) -> None:
        super().__init__()
        self.features = features
        outputs = 2 * features + 1
        hidden = shapes.hidden_sizes[:-1] or shapes.hidden_sizes  # the cost of one plain critic
        start = Critic(len(shapes.state), shapes.actions, hidden, shapes.layer_norm, heads=outputs)
        self.start = Restricted(start, shapes.state)
        self.end = Mlp([shapes.inputs, *hidden, outputs], shapes.layer_norm)

    def forward(self, inputs: Tensor, actions: Tensor) -> Tensor:
        difference = self.start(inputs, actions).T - self.end(inputs)
        u, v, b = difference.split(self.features, dim=1)
        distances = ((u * u).sum(dim=1) + _SMALLEST_SQUARE).sqrt() + v.max(dim=1).values.relu()
        values: Tensor = b.squeeze(1) - distances
        return values
