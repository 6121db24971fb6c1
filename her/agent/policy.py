"""A policy: from observations to actions. It needs no MPI and no simulator."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from her.agent.inputs import Inputs
from her.agent.normalizer import Normalizer
from her.base.arrays import Array
from her.base.errors import InputError
from her.envs.spaces.forms import flatten
from her.envs.spaces.layout import Layout


@dataclass(frozen=True, eq=False, repr=False)
class Policy:
    """Call it with an observation dict, single or batched, to get the action for `env.step`.

    `env_name`, `env_kwargs` and `env_wrappers` are its test task. The rest is not public.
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

    def __call__(self, observation: Mapping[str, Any]) -> Array:
        states = self.states_of(observation)
        actions = self.act(states.reshape(-1, self.layout.state_size))
        actions = actions.reshape(*states.shape[:-1], self.layout.action_size)
        bounds = np.array([self.layout.action_low, self.layout.action_high])
        # Rounding to float32 could cross a bound that only float64 can hold.
        dtype = np.float32 if (bounds.astype(np.float32) == bounds).all() else np.float64
        return self.layout.to_env_units(actions).astype(dtype)

    def __repr__(self) -> str:
        return f"<Policy for {self.env_name}>"

    def act(self, states: Array) -> Array:
        """Actions in [-1, 1] for a batch of states."""
        with torch.inference_mode():
            actions: Array = self.actor(self.tensor_of(states)).numpy()
        return actions

    def tensor_of(self, states: Array) -> torch.Tensor:
        # torch's own copy is aligned the same way every time, and the last bits depend on that.
        return torch.from_numpy(self.network_inputs(states)).clone()

    def network_inputs(self, states: Array) -> Array:
        return self.normalizer(self.raw_inputs(states))

    def raw_inputs(self, states: Array) -> Array:
        return self.inputs(states, self.normalizer.mean.dtype)

    def states_of(self, observation: Mapping[str, Any]) -> Array:
        if not isinstance(observation, Mapping):
            raise InputError(f"A policy takes a dict of {', '.join(self.layout.forms)}.")
        entries = dict(observation)
        if not self.inputs.reading(self.layout.achieved):
            entries.setdefault("achieved_goal", entries.get("desired_goal"))  # it is not read
        parts = []
        for entry, form in self.layout.forms.items():
            if entries.get(entry) is None:
                missing = entry if entry not in entries else "desired_goal"
                raise InputError(f"The observation lacks {missing!r}.")
            try:
                parts.append(flatten(form, entries[entry]))
                if parts[-1].shape[:-1] != parts[0].shape[:-1]:
                    raise ValueError("another number of rows than 'observation'")
            except (LookupError, TypeError, ValueError) as error:
                fault = error if isinstance(error, ValueError) else f"a part missing ({error!r})"
                raise InputError(f"For {self.env_name}, {entry!r} has {fault}.") from error
        return np.concatenate(parts, axis=-1)
