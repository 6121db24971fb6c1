"""A policy: from observations to actions. It needs no MPI and no simulator."""

from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, reduce
from operator import getitem
from typing import Any

import numpy as np
import torch

from her.agent.features import Percept, with_features
from her.agent.inputs import Inputs, Normalizer
from her.agent.state import PolicyState, UsersEpisodes, own_state_size
from her.agent.waypoints import Waypoints
from her.base.arrays import Array
from her.base.errors import InputError
from her.base.ids import NO_TASK
from her.envs.scales import NETWORK_FORMAT
from her.envs.spaces.forms import flatten
from her.envs.spaces.images import ids_of
from her.envs.spaces.layout import GOALS, Layout, Leaf
from her.envs.spaces.past import Past


@dataclass(frozen=True, eq=False, repr=False)
class Policy:
    """A trained policy. Call it with an observation dict, single or batched, to get an action.

    `env_name`, `env_kwargs` and `env_wrappers` name its evaluation task. `reset` starts an episode.
    The rest is not public.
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
    memory: torch.nn.Module | None = None
    own_memory: dict[str, Any] | None = None

    def __call__(self, observation: Mapping[str, Any]) -> Array:
        images: list[Array] = []
        states = self.states_of(observation, images)
        rows = states.reshape(-1, self.layout.state_size)
        state = self.users_episodes.state_for(len(rows), images) if self.has_state else None
        actions = self.act(rows, state)
        actions = actions.reshape(*states.shape[:-1], self.layout.action_size)
        actions = self.layout.to_env_units(actions)
        if self.layout.discrete_actions:
            return actions
        bounds = np.array([self.layout.action_low, self.layout.action_high])
        # Rounding to float32 could cross a bound that only float64 can hold.
        return actions.astype(np.float32 if (bounds.astype(np.float32) == bounds).all() else float)

    def reset(self, rows: Any = None) -> None:
        """Start an episode. In a batch, `rows` may pick some rows, by indices or by a mask."""
        self.users_episodes.reset(rows)

    def copy(self) -> "Policy":
        """A policy with networks of its own, which further training leaves as they are."""
        parts = ("actor", "encoder", "memory", "normalizer")
        return replace(self, **deepcopy({name: getattr(self, name) for name in parts}))

    def __repr__(self) -> str:
        return f"<Policy for {self.env_name}>"

    @property
    def is_from_a_log(self) -> bool:
        """Whether it was learnt from a dataset with no task."""
        return bool(self.facts.get("task", {}).get("name", "").startswith(f"{NO_TASK} "))

    @cached_property
    def has_state(self) -> bool:
        return bool(self.inputs.history or own_state_size(self.actor))

    @cached_property
    def users_episodes(self) -> UsersEpisodes:
        history = self.inputs.history
        return UsersEpisodes(self._state_builder, history.length if history else 0)

    def new_state(self, count: int) -> PolicyState | None:
        """The state at the start of so many episodes, if the policy has any."""
        return self._state_builder(count) if self.has_state else None

    def act(
        self, states: Array, state: PolicyState | None = None, rows: Array | None = None
    ) -> Array:
        """Actions in [-1, 1] for a batch of states. `rows` says which episodes they are from."""
        with torch.inference_mode():
            shown = self.waypoints.guided(states, self.layout) if self.waypoints else states
            if state is None:
                actions: Array = self.actor(self.tensor_of(shown)).numpy()
                return actions
            rows = np.arange(len(states)) if rows is None else rows
            inputs = self.tensor_of(shown, state.past_of(rows, states))
            actor: Any = self.actor
            if state.own.size:
                actions = state.advance(rows, partial(actor.step, inputs))
            else:
                actions = actor(inputs).numpy()
        state.add_step(rows, states, actions)
        return actions

    def tensor_of(self, states: Array, past: Past | None = None) -> torch.Tensor:
        """What the networks take for a batch of states."""
        percept = self.percept_of(states, past)
        if percept.images is None and percept.windows is None:
            # torch's own copy is aligned the same way every time, and the last bits depend on that.
            return percept.numbers.clone()
        with torch.no_grad():
            return with_features(percept, self.encoder, self.memory)

    def percept_of(self, states: Array, past: Past | None = None) -> Percept:
        """Under a history, states that come with no past count as the first of their episodes."""
        history = self.inputs.history
        if history and past is None:
            past = Past.at_start(states, history.length - 1, history.action_size)
        numbers = torch.from_numpy(self.normalizer(self._raw_inputs(states)))
        images = None
        if self.inputs.images:
            images = torch.from_numpy(self.inputs.pixels(states, self.layout, past))
        if not (history and past):
            return Percept(numbers, images)
        window = self._recalled(states, past), past.actions, past.is_real
        values, actions, is_real = map(torch.from_numpy, window)
        arranged = history.arranged(values, actions, is_real, self.normalizer.in_torch)
        if history.has_memory:
            return Percept(numbers, images, arranged)
        return Percept(torch.cat([numbers, arranged], dim=1), images)

    def measured(self, states: Array, past: Past | None) -> Array:
        """What the normaliser has statistics of: the inputs, and the latest step's changes."""
        if past is None:
            return self._raw_inputs(states)
        recalled = self._recalled(states, past)
        return np.hstack([self._raw_inputs(states), recalled[:, -1] - recalled[:, -2]])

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

    @property
    def _state_builder(self) -> Callable[[int], PolicyState]:
        own_size = own_state_size(self.actor)
        return partial(
            PolicyState, layout=self.layout, history=self.inputs.history, own_size=own_size
        )

    def _raw_inputs(self, states: Array) -> Array:
        return self.inputs(states, self.normalizer.mean.dtype)

    def _recalled(self, states: Array, past: Past) -> Array:
        """The raw inputs of each state of the window."""
        parts = past.states, states[:, None]
        dtype = self.normalizer.mean.dtype
        return np.concatenate([self.inputs.recalled(part, dtype) for part in parts], axis=1)
