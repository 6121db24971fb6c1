"""A policy: from observations to actions. It needs no MPI and no simulator."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, reduce
from operator import getitem
from typing import Any

import numpy as np
import torch

from her.agent.encoder import with_features
from her.agent.inputs import Inputs, Normalizer
from her.agent.waypoints import Waypoints
from her.base.arrays import Array
from her.base.errors import InputError
from her.base.ids import NO_TASK
from her.envs.scales import NETWORK_FORMAT
from her.envs.spaces.forms import flatten
from her.envs.spaces.images import ids_of
from her.envs.spaces.layout import GOALS, Layout, Leaf


@dataclass(frozen=True, eq=False, repr=False)
class Policy:
    """A trained policy. Call it with an observation dict, single or batched, to get an action.

    `env_name`, `env_kwargs` and `env_wrappers` name its evaluation task. The rest is not public.
    """

    env_name: str
    env_kwargs: dict[str, Any]
    layout: Layout
    inputs: Inputs
    normalizer: Normalizer
    actor: torch.nn.Module
    env_wrappers: tuple[str, ...] = ()
    own_actor: dict[str, Any] | None = None  # how to build it again, if a plugin supplied it
    facts: dict[str, Any] = field(default_factory=dict)  # what its run had found out about the task
    keys: tuple[str, ...] | None = None  # the entries that the actor sees, if not all
    encoder: torch.nn.Module | None = None
    own_encoder: dict[str, Any] | None = None
    network_format: int = NETWORK_FORMAT
    waypoints: Waypoints | None = None

    def __call__(self, observation: Mapping[str, Any]) -> Array:
        images: list[Array] = []
        states = self.states_of(observation, images)
        actions = self.act(states.reshape(-1, self.layout.state_size))
        actions = actions.reshape(*states.shape[:-1], self.layout.action_size)
        actions = self.layout.to_env_units(actions)
        if self.layout.discrete_actions:
            return actions
        bounds = np.array([self.layout.action_low, self.layout.action_high])
        # Rounding to float32 could cross a bound that only float64 can hold.
        return actions.astype(np.float32 if (bounds.astype(np.float32) == bounds).all() else float)

    def __repr__(self) -> str:
        return f"<Policy for {self.env_name}>"

    @property
    def is_from_a_log(self) -> bool:
        """Whether it was learnt from a dataset with no task."""
        return bool(self.facts.get("task", {}).get("name", "").startswith(f"{NO_TASK} "))

    def act(self, states: Array) -> Array:
        """Actions in [-1, 1] for a batch of states."""
        with torch.inference_mode():
            if self.waypoints:
                states = self.waypoints.guided(states, self.layout)
            actions: Array = self.actor(self.tensor_of(states)).numpy()
        return actions

    def tensor_of(self, states: Array) -> torch.Tensor:
        """What the networks take for a batch of states."""
        # torch's own copy is aligned the same way every time, and the last bits depend on that.
        inputs = torch.from_numpy(self.network_inputs(states)).clone()
        if self.encoder is None:
            return inputs
        with torch.no_grad():
            pixels = torch.from_numpy(self.inputs.pixels(states, self.layout))
            return with_features(inputs, self.encoder, pixels)

    def network_inputs(self, states: Array) -> Array:
        return self.normalizer(self.raw_inputs(states))

    def raw_inputs(self, states: Array) -> Array:
        return self.inputs(states, self.normalizer.mean.dtype)

    @cached_property
    def reads(self) -> dict[str, Leaf]:
        """The entries of an observation that the actor needs."""
        sources = self.inputs.sources
        places = self.inputs.seen_with(self.layout, self.keys)
        columns = {column for place in places for column in sources[place]}
        if self.waypoints:
            columns |= self.layout.columns_of(GOALS)
        return {
            name: leaf for name, leaf in self.layout.leaves.items() if columns & {*leaf.columns}
        }

    def states_of(self, observation: Mapping[str, Any], held: list[Array]) -> Array:
        """An entry that is not read may be missing. `held` keeps the images in memory."""
        if not isinstance(observation, Mapping):
            raise InputError(f"A policy takes a dict of {', '.join(self.reads)}.")
        states = None
        for name, (path, form, columns) in self.reads.items():
            if observation.get(path[0]) is None:
                raise InputError(f"The observation lacks {path[0]!r}.")
            try:
                part = flatten(form, reduce(getitem, path, observation), held)
                if states is None:
                    states = np.zeros((*part.shape[:-1], self.layout.state_size))
                if part.shape[:-1] != states.shape[:-1]:
                    raise ValueError(f"another number of rows than {next(iter(self.reads))!r}")
            except (LookupError, TypeError, ValueError) as error:
                fault = error if isinstance(error, ValueError) else f"a part missing ({error!r})"
                raise InputError(f"For {self.env_name}, {name!r} has {fault}.") from error
            states[..., columns.start : columns.stop] = part
        assert states is not None
        if self.inputs.images and not states[..., self.inputs.images].all():  # only the critic's
            blank = np.zeros((len(self.inputs.images), 1, 1), np.uint8)
            states[..., self.inputs.images] = ids_of(blank, held)
        return states
