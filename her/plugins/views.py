"""What a plugin sees of the run, of its worker and, between cycles, of the networks."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn

from her.base.arrays import Array
from her.base.errors import InputError
from her.base.seeding import CPU, seeded_torch
from her.envs.scales import Endings

if TYPE_CHECKING:
    from her.agent.algorithm import Batch, Networks
    from her.agent.policy import Policy
    from her.config.values import Settings
    from her.envs.building.make import Env
    from her.envs.scales import Scales
    from her.envs.spaces.layout import Layout
    from her.replay.buffer import ReplayBuffer, Steps


class RunView:
    """A plugin's `self.run`, which is the same on every rank."""

    def __init__(
        self,
        settings: Settings,
        layout: Layout,
        horizon: int,
        scales: Scales,
        counts: Any = None,
        device: torch.device = CPU,
        replica: Any = None,
        actions_per_row: int = 1,
    ) -> None:
        """A view without `counts` and a `replica` is one of a run that has not begun."""
        self.config = settings
        self.layout = layout
        self.horizon = horizon
        self.scales = scales
        self.device = device  # of the networks
        self.actions_per_row = actions_per_row  # of a batch: --n-step, if it has action sequences
        self.endings = Endings()  # of all workers' episodes so far
        self._counts = counts or SimpleNamespace(env_steps=0, finished_updates=0, epoch=0)
        self._replica = replica

    @property
    def env_steps(self) -> int:
        """The training steps of all workers so far."""
        return int(self._counts.env_steps)

    @property
    def updates(self) -> int:
        """The updates of finished cycles. A loss is recorded once a cycle, and sees no change."""
        return int(self._counts.finished_updates)

    @property
    def epoch(self) -> int:
        """The number of finished epochs."""
        return int(self._counts.epoch)

    @property
    def networks(self) -> Networks:
        """The live networks, in eval mode and with no gradient."""
        networks: Networks = self._built().model.networks
        return networks

    def inputs(self, states: Array, steps: Steps | None = None) -> Tensor:
        """Return the networks' inputs for states of the shape (rows, state size).

        Under a history, each state gets the past of its row of `steps`. Without those, it counts as
        the first of an episode.
        """
        policy: Policy = self._built().policy
        n_earlier = self.config.history - 1
        past = steps.past_at(steps.t, n_earlier) if steps is not None and n_earlier else None
        return policy.tensor_of(states, past).to(self.device)

    def actions(self, states: Array, steps: Steps | None = None) -> Array:
        """Return the actor's actions in [-1, 1], as (rows, actions)."""
        actions: Array = self.networks.actor(self.inputs(states, steps)).cpu().numpy()
        return actions

    def values(
        self, states: Array, actions: Array | None = None, steps: Steps | None = None
    ) -> Array:
        """Return the values of these actions, or else the actor's, in the task's rewards."""
        with seeded_torch(self.updates, self.device):  # a critic may sample even in eval mode
            inputs = self.inputs(states, steps)
            taken = self.networks.actor(inputs) if actions is None else inputs.new_tensor(actions)
            values: Array = self.networks.value(inputs, taken).cpu().numpy()
        return self.scales.returns(values, ends_at_goal=self.endings.ends_at_goal)

    def _built(self) -> Any:
        if not hasattr(self._replica, "policy"):
            raise InputError("the networks are not built yet. Use them in a later hook.")
        return self._replica


@dataclass(frozen=True)
class WorkerView:
    """A plugin's `self.worker`."""

    index: int
    buffer: ReplayBuffer
    env: Env
    rewards: Callable[..., Array]  # the task's, for pairs of achieved and desired goals


@dataclass
class Noise:
    noise_eps: float
    random_eps: float


@dataclass(frozen=True)
class Controls:
    """The things that `end_cycle` may change.

    It runs on every rank, and torch's generator is seeded alike.
    """

    networks: nn.ModuleDict
    targets: nn.ModuleDict
    rates: dict[str, float]  # by network
    noise: Noise
    rng: np.random.Generator
    sample: Callable[[int], Batch]  # so many rows from each worker's buffer, joined
    of_workers: Callable[[str], list[Any]]  # this attribute of each worker's instance
    reset_momentum: Callable[..., None]  # of a parameter, or of its entries at an index
