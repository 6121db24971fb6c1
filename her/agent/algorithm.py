"""The base class of every algorithm, what a loss is, and what a loss is given."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple, TypeVar

import torch
from torch import Tensor, nn

from her.agent.encoder import stock_encoder
from her.agent.networks import Actor, Ensemble, Shapes
from her.base.errors import InputError

Method = TypeVar("Method", bound=Callable[..., Any])


@dataclass(frozen=True)
class Batch:
    """Relabelled transitions as tensors, with a row for each.

    `inputs` and `next_inputs` are normalised, as (rows, inputs). `actions` lie in [-1, 1], as
    (rows, actions), or under `needs_action_sequences` as (rows, n-step times actions). `rewards`,
    `discounts`, `is_hindsight` and `is_demo` are (rows,).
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
    # If there is a memory: what it reads. In a loss, the inputs hold its features.
    windows: Tensor = None  # type: ignore[assignment]
    next_windows: Tensor = None  # type: ignore[assignment]
    one_step_windows: Tensor = None  # type: ignore[assignment]

    def mean(self, errors: Tensor) -> Tensor:
        """Average errors whose last axis is the rows, with the importance weights if any."""
        return (errors if self.weights is None else errors * self.weights).mean()

    @staticmethod
    def split_evenly(parts: Sequence["Batch"], count: int) -> list["Batch"]:
        """Make `count` batches, each with an equal fraction of the rows of each part."""
        if any(part.weights is not None for part in parts):
            parts = [part._with_weights() for part in parts]
        tensors_by_part = [part.tensors() for part in parts]
        joined = {}
        for name in tensors_by_part[0]:
            pieces = [torch.unflatten(own[name], 0, (count, -1)) for own in tensors_by_part]
            joined[name] = torch.cat(pieces, dim=1)
        by_batch = zip(*joined.values(), strict=True)
        return [parts[0]._with(dict(zip(joined, tensors, strict=True))) for tensors in by_batch]

    def tensors(self) -> dict[str, Tensor]:
        own = {name: value for name, value in vars(self).items() if isinstance(value, Tensor)}
        return own | {f"extras.{name}": tensor for name, tensor in self.extras.items()}

    def to(self, device: torch.device) -> "Batch":
        """Return a copy on the device."""
        copies = {name: tensor.to(device, copy=True) for name, tensor in self.tensors().items()}
        return self._with(copies)

    def detached(self) -> "Batch":
        """Return new tensors on the same memory. Only the inputs keep their gradient."""
        tensors = {name: tensor.detach() for name, tensor in self.tensors().items()}
        if self.inputs.requires_grad:
            tensors["inputs"] = self.inputs
        return self._with(tensors)

    def _with_weights(self) -> "Batch":
        if self.weights is not None:
            return self
        return replace(self, weights=torch.ones_like(self.rewards))

    def _with(self, tensors: dict[str, Any]) -> "Batch":
        extras = {name: tensors.pop(f"extras.{name}") for name in self.extras}
        return Batch(**tensors, return_bounds=self.return_bounds, extras=extras)


class Networks:
    """The networks by name. In a loss, a gradient reaches only those that it trains."""

    def __init__(self, modules: Mapping[str, Any], target: "Networks | None" = None) -> None:
        self._modules = modules
        self.actor = modules["actor"]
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


# A mean over the batch, perhaps with further values to log.
LossResult = Tensor | tuple[Tensor, Mapping[str, Any]]


class Loss(NamedTuple):
    function: Callable[[Networks, Batch], LossResult]
    trains: tuple[str, ...]


def loss(*, trains: str | Sequence[str]) -> Callable[[Method], Method]:
    """Mark a method `(self, networks, batch) -> mean over the batch` as a loss.

    `trains` names the networks that learn from it. The method's name is its column in the log.
    To log further values, return `(loss, {"name": value})`.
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


class Algorithm:
    """An algorithm defines the networks, the losses, the exploration and the greedy policy.

    Mark each loss with `@her.loss(trains=...)`, and take options as keyword arguments. Attributes
    are not saved: keep what changes in a module's buffer, or in one of the algorithm's `plugins`.
    """

    run: Any  # as a plugin's `self.run`, from `__init__` on

    plugins: ClassVar[tuple[type, ...]] = ()  # that it brings along, say to choose its own goals
    n_critics: ClassVar[int] = 1  # how often `critic` is called, if there is one
    needs_noise: ClassVar[bool] = False  # whether batches have `noise` and `next_noise`
    adds_action_noise: ClassVar[bool] = True  # whether --noise-eps applies after `explore`
    values_are_returns: ClassVar[bool] = True  # whether the rewards bound the critic's targets
    needs_one_step: ClassVar[bool] = False  # whether batches have `one_step_inputs`
    # Whether `batch.actions` has all --n-step actions of a return, for the actor and the critic.
    needs_action_sequences: ClassVar[bool] = False
    action_kind: ClassVar[str] = "any"  # or "continuous", or "discrete"
    has_one_network: ClassVar[bool] = False  # whether the actor is its own critic
    has_policy_delay: ClassVar[bool] = False  # whether --policy-delay is its --actor-interval
    takes_additions: ClassVar[bool] = False  # whether `auto` gives it the whole tuned recipe
    ignored_settings: ClassVar[frozenset[str]] = frozenset()  # a run that gives one is warned

    def actor(self, shapes: Shapes) -> nn.Module:
        """Build the greedy policy, a module from (rows, inputs) to (rows, actions) in [-1, 1].

        To carry state through an episode, give it a `state_size` and a method `step(inputs, state)`
        that returns the actions and the next state. her then acts by that, starting from zeros.
        """
        return Actor(shapes.inputs, shapes.actions, shapes.hidden_sizes)

    def critic(self, shapes: Shapes) -> nn.Module:
        """Build a module from inputs and actions to values, as (rows,) or (heads, rows)."""
        raise NotImplementedError

    def encoder(self, shapes: Shapes) -> nn.Module:
        """Build a module from images in [0, 1], as (rows, *shapes.images), to (rows, features)."""
        return stock_encoder(shapes)

    def networks(self, shapes: Shapes) -> Mapping[str, nn.Module]:
        """Build further modules to train, and return them by name."""
        return {}

    def explore(self, actor: Any, inputs: Tensor, noise: Tensor) -> Tensor:
        """Return training actions, as (rows, actions). `noise` is standard normal, shaped alike."""
        actions: Tensor = actor(inputs)
        return actions

    def explore_with_state(
        self, actor: Any, inputs: Tensor, noise: Tensor, state: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return training actions and the next state. For such an actor, it replaces `explore`."""
        actions, following = actor.step(inputs, state)
        return actions, following

    def is_due(self, network: str, update: int) -> bool:
        """Return whether the network learns in this update. The first update is number 1."""
        return network != "actor" or update % self.run.config.actor_interval == 0

    def td_errors(self, networks: Networks, batch: Batch) -> Tensor:
        """Return each row's target minus its value, for plugins that have `see_errors`."""
        raise NotImplementedError("`see_errors` needs an algorithm that defines `td_errors`.")

    def columns(self, networks: Networks) -> dict[str, float]:
        """Return metrics for the log, after each cycle."""
        return {}
