"""The base class of every algorithm."""

from collections.abc import Mapping
from typing import Any, ClassVar

from torch import Tensor, nn

from her.agent.encoder import stock_encoder
from her.agent.losses import Batch, Networks
from her.agent.networks import Actor, Shapes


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
    action_kind: ClassVar[str] = "any"  # or "continuous", or "discrete"
    has_one_network: ClassVar[bool] = False  # whether the actor is its own critic
    takes_additions: ClassVar[bool] = False  # whether `auto` turns on those measured for DDPG
    ignored_settings: ClassVar[frozenset[str]] = frozenset()  # a run that gives one is warned

    def actor(self, shapes: Shapes) -> nn.Module:
        """Build the greedy policy, a module from (rows, inputs) to (rows, actions) in [-1, 1]."""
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

    def is_due(self, network: str, update: int) -> bool:
        """Return whether the network learns in this update. The first update is number 1."""
        return True

    def td_errors(self, networks: Networks, batch: Batch) -> Tensor:
        """Return each row's target minus its value, for plugins that have `see_errors`."""
        raise NotImplementedError("`see_errors` needs an algorithm that defines `td_errors`.")

    def columns(self, networks: Networks) -> dict[str, float]:
        """Return metrics for the log, after each cycle."""
        return {}
