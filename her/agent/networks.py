"""The stock networks. A plugin may supply any module that takes and gives the same."""

import math
from collections.abc import Collection, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm, linear, softplus
from torch.overrides import TorchFunctionMode

from her.agent.inputs import Inputs
from her.envs.scales import NETWORK_FORMAT
from her.envs.spaces.layout import Layout

_LOG_DEVIATION_RANGE = (-20.0, 2.0)
_JUST_BELOW_ONE = 1 - 1e-6


class Shapes(NamedTuple):
    """The sizes that a network is built for."""

    inputs: int
    actions: int
    hidden_sizes: tuple[int, ...]
    layer_norm: bool
    state: list[int]  # the inputs that owe nothing to the desired goal
    goal: list[int]  # the others
    images: tuple[int, int, int] = (0, 0, 0)  # the channels, height and width of all, stacked
    features: int = 0  # of the images, which are the last of the inputs
    choices: tuple[int, ...] = ()  # for each entry of a discrete action, how many there are
    network_format: int = NETWORK_FORMAT  # that of the stock networks, which an older run keeps
    metric_features: int = 0  # of the stock critic
    past: int = 0  # the inputs that come from the history. They stand before the images' features.
    window: tuple[int, int] = (0, 0)  # for a memory: the steps, and the numbers of each

    @classmethod
    def of(
        cls,
        inputs: Inputs,
        layout: Layout,
        hidden_sizes: tuple[int, ...],
        layer_norm: bool,
        keys: Collection[str] | None = None,
        network_format: int = NETWORK_FORMAT,
    ) -> "Shapes":
        """For a network that sees these entries of the observation."""
        seen = inputs.seen_with(layout, keys)
        of_goal = set(inputs.reading(layout.desired))
        first_feature = len(inputs.sources) - inputs.features
        window = (0, 0)
        if inputs.history and inputs.has_memory:
            of_images = inputs.features if inputs.history.planes else 0
            window = (inputs.history.length, of_images + inputs.history.step_size)
        return cls(
            inputs=len(seen),
            actions=layout.action_size,
            hidden_sizes=hidden_sizes,
            layer_norm=layer_norm,
            state=[index for index, place in enumerate(seen) if place not in of_goal],
            goal=[index for index, place in enumerate(seen) if place in of_goal],
            images=(len(inputs.channels), *layout.image_size(inputs.images)),
            features=sum(place >= first_feature for place in seen),
            choices=tuple((layout.discrete_actions or {}).get("counts", ())),
            network_format=network_format,
            past=sum(len(inputs) <= place < first_feature for place in seen),
            window=window,
        )


class Mlp(nn.Module):
    """Linear layers with a ReLU after each but the last. Layer norm has no gain or bias."""

    def __init__(self, sizes: Sequence[int], layer_norm: bool = False) -> None:
        super().__init__()
        self.layer_norm = layer_norm
        self.layers = nn.ModuleList(nn.Linear(n_in, n_out) for n_in, n_out in pairwise(sizes))
        self.hidden_dtype = torch.float32  # the learner sets it on the copies that it updates

    def forward(self, values: Tensor) -> Tensor:
        layers: Any = self.layers
        *hidden, last = layers
        for layer in hidden:
            operands: Any = (values, layer.weight, layer.bias)
            if self.hidden_dtype is not torch.float32:
                operands = [operand.to(self.hidden_dtype) for operand in operands]
            values = linear(*operands)
            if self.layer_norm:
                # Without a gain and a bias, torch takes a loop that is not vectorised.
                size = values.shape[-1:]
                values = layer_norm(values, size, values.new_ones(size), values.new_zeros(size))
            values = values.relu()
        # Always in fp32: bf16 would round a value near -40 to the nearest quarter.
        return linear(values.float(), last.weight, last.bias)


class Actor(nn.Module):
    """From normalised inputs to an action in [-1, 1]."""

    def __init__(self, input_size: int, action_size: int, hidden_sizes: Sequence[int]) -> None:
        super().__init__()
        self.body = Mlp([input_size, *hidden_sizes, action_size])

    def forward(self, inputs: Tensor) -> Tensor:
        return squashed(self.body(inputs))


class Critic(nn.Module):
    """From normalised inputs and an action in [-1, 1] to the expected return."""

    def __init__(
        self,
        input_size: int,
        action_size: int,
        hidden_sizes: Sequence[int],
        layer_norm: bool = False,
        heads: int | None = None,
    ) -> None:
        """The values are (rows,), or (heads, rows) if `heads` is given."""
        super().__init__()
        self.heads = heads
        self.body = Mlp([input_size + action_size, *hidden_sizes, heads or 1], layer_norm)

    def forward(self, inputs: Tensor, actions: Tensor) -> Tensor:
        values: Tensor = self.body(torch.cat([inputs, actions], dim=-1))
        return values.T if self.heads else values.squeeze(-1)


class Ensemble(nn.Module):
    """Several critics. Their values are stacked along a new first axis."""

    def __init__(self, critics: Sequence[nn.Module]) -> None:
        super().__init__()
        self.twins = nn.ModuleList(critics)

    def forward(self, inputs: Tensor, actions: Tensor) -> Tensor:
        return torch.stack([twin(inputs, actions) for twin in self.twins])


class GaussianActor(nn.Module):
    """The tanh of a Gaussian. Called, it is an `Actor` that takes the tanh of the mean."""

    def __init__(self, input_size: int, action_size: int, hidden_sizes: Sequence[int]) -> None:
        super().__init__()
        self.body = Mlp([input_size, *hidden_sizes, 2 * action_size])  # means, log deviations

    def forward(self, inputs: Tensor) -> Tensor:
        return squashed(self.body(inputs).chunk(2, dim=-1)[0])

    def sample(self, inputs: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """The actions for this standard normal noise, and the logarithms of their densities."""
        means, log_deviations = self.body(inputs).chunk(2, dim=-1)
        log_deviations = log_deviations.clamp(*_LOG_DEVIATION_RANGE)
        drawn = means + log_deviations.exp() * noise
        gaussian = -noise.square() / 2 - log_deviations - math.log(2 * math.pi) / 2
        # The logarithm of tanh's slope, in a form that stays finite where the slope rounds to 0.
        squashing = 2 * (math.log(2) - drawn - softplus(-2 * drawn))
        return squashed(drawn), (gaussian - squashing).sum(dim=-1)


class Temperature(nn.Module):
    """The weight of entropy in SAC, kept positive by learning its logarithm."""

    def __init__(self, initial: float) -> None:
        super().__init__()
        self.logarithm = nn.Parameter(torch.tensor(math.log(initial)))

    def forward(self) -> Tensor:
        return self.logarithm.exp()


def squashed(values: Tensor) -> Tensor:
    """The tanh, which remembers its argument. Beyond about 9, float32 cannot work that back."""
    actions: Any = torch.tanh(values)
    actions.before_tanh = values
    return actions  # type: ignore[no-any-return]


def saturation(actions: Tensor) -> Tensor:
    """The mean square of the actions before their tanh. Its slope stays where the tanh's fades."""
    before = getattr(actions, "before_tanh", None)
    if before is None:  # the actor has no tanh
        before = torch.atanh(actions * _JUST_BELOW_ONE)
    return (before * before).mean()


class EveryTanhRemembered(TorchFunctionMode):
    """Within it, a user's actor is `squashed` too, however it spells its tanh."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in (torch.tanh, Tensor.tanh) and not kwargs:
            return squashed(*args)
        return func(*args, **(kwargs or {}))
