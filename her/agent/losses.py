"""What a loss is, and what it is given."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor

from her.agent.networks import Ensemble
from her.base.errors import InputError

Method = TypeVar("Method", bound=Callable[..., Any])


@dataclass(frozen=True)
class Batch:
    """Relabelled transitions as tensors, with a row for each.

    `inputs` and `next_inputs` are normalised, as (rows, inputs). `actions` lie in [-1, 1], as
    (rows, actions). `rewards`, `discounts`, `is_hindsight` and `is_demo` are (rows,).
    `next_inputs` are those that a target bootstraps from, up to `--n-step` steps ahead.
    """

    inputs: Tensor
    actions: Tensor
    rewards: Tensor
    discounts: Tensor  # 0 where the episode terminates
    next_inputs: Tensor
    is_hindsight: Tensor
    is_demo: Tensor
    return_bounds: tuple[float, float]
    weights: Tensor | None = None  # if a plugin has weighted its draw
    # Under TD3 and SAC: standard normal, shaped like the actions.
    noise: Tensor = None  # type: ignore[assignment]
    next_noise: Tensor = None  # type: ignore[assignment]
    extras: Mapping[str, Tensor] = field(default_factory=dict)
    # If there are images: bytes, shifted at random. In a loss, the inputs hold their features.
    images: Tensor = None  # type: ignore[assignment]
    next_images: Tensor = None  # type: ignore[assignment]
    # For a plugin or an algorithm with `needs_one_step`: the state that the action led to.
    one_step_inputs: Tensor = None  # type: ignore[assignment]
    one_step_images: Tensor = None  # type: ignore[assignment]

    def mean(self, errors: Tensor) -> Tensor:
        """Average errors whose last axis is the rows, with the importance weights if any."""
        return (errors if self.weights is None else errors * self.weights).mean()

    @staticmethod
    def dealt(parts: Sequence["Batch"], count: int) -> list["Batch"]:
        """Make `count` batches, each with an equal fraction of the rows of each part."""
        if any(part.weights is not None for part in parts):
            ones = [
                torch.ones_like(part.rewards) if part.weights is None else part.weights
                for part in parts
            ]
            parts = [replace(part, weights=one) for part, one in zip(parts, ones, strict=True)]
        tensors = [part.tensors() for part in parts]
        joined = {
            name: torch.cat([torch.unflatten(one[name], 0, (count, -1)) for one in tensors], dim=1)
            for name in tensors[0]
        }
        rows = zip(*joined.values(), strict=True)
        return [parts[0]._with(dict(zip(joined, one, strict=True))) for one in rows]

    def tensors(self) -> dict[str, Tensor]:
        own = {name: one for name, one in vars(self).items() if isinstance(one, Tensor)}
        return own | {f"extras.{name}": one for name, one in self.extras.items()}

    def to(self, device: torch.device) -> "Batch":
        """Return a copy on the device."""
        return self._with({name: one.to(device, copy=True) for name, one in self.tensors().items()})

    def detached(self) -> "Batch":
        """Return new tensors on the same memory. Only the inputs keep their gradient."""
        tensors = {name: one.detach() for name, one in self.tensors().items()}
        return self._with(tensors | ({"inputs": self.inputs} if self.inputs.requires_grad else {}))

    def _with(self, tensors: dict[str, Any]) -> "Batch":
        extras = {name: tensors.pop(f"extras.{name}") for name in self.extras}
        return Batch(**tensors, return_bounds=self.return_bounds, extras=extras)


class Networks:
    """The networks by name. In a loss, a gradient reaches only those that it trains."""

    def __init__(self, modules: Mapping[str, Any], target: "Networks | None" = None) -> None:
        self._modules, self.actor = modules, modules["actor"]
        self.target: Networks = target or self  # the moving averages, which nothing trains

    @property
    def critic(self) -> Any:
        if "critic" not in self._modules:
            raise InputError("this algorithm has no critic.")
        return self._modules["critic"]

    def __getitem__(self, name: str) -> Any:
        return self._modules[name]

    @property
    def has_values(self) -> bool:
        return "critic" in self._modules or hasattr(self.actor, "advantages")

    def value(self, inputs: Tensor, actions: Tensor) -> Tensor:
        """Return the first critic's values, averaged over its heads, as (rows,)."""
        if self.has_values and "critic" not in self._modules:  # a Q network is its own critic
            return self.actor.value(inputs, actions)  # type: ignore[no-any-return]
        critic = self.critic.twins[0] if isinstance(self.critic, Ensemble) else self.critic
        return over_heads(critic(inputs, actions))


def over_heads(values: Tensor) -> Tensor:
    """The mean over any axes before that of the rows."""
    return values if values.ndim == 1 else values.flatten(end_dim=-2).mean(0)


class Loss(NamedTuple):
    function: Callable[[Networks, Batch], Tensor]
    trains: tuple[str, ...]


def loss(*, trains: str | Sequence[str]) -> Callable[[Method], Method]:
    """Mark a method `(self, networks, batch) -> mean over the batch` as a loss.

    `trains` names the networks that learn from it. The method's name is its column in the log.
    """

    def marked(method: Any) -> Any:
        method.trains = (trains,) if isinstance(trains, str) else tuple(trains)
        return method

    return marked


def marked_losses(kind: type) -> dict[str, tuple[str, ...]]:
    """What each loss of a class trains. A method that overrides a loss needs no mark of its own."""
    return {
        name: member.trains
        for base in reversed(kind.__mro__)
        for name, member in vars(base).items()
        if hasattr(member, "trains") and callable(getattr(kind, name))
    }
