"""A task's observations and actions as flat vectors. Nothing here imports a simulator."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from her.base.arrays import Array
from her.envs.spaces.forms import Form, flatten

GOALS = ("achieved_goal", "desired_goal")
ENTRIES = ("observation", *GOALS)


@dataclass(frozen=True)
class Layout:
    """A *state* is one vector: the observation, the achieved goal, then the desired goal.

    The observation is made of all entries of the task's dict but the goals. Inside her, actions lie
    in [-1, 1]. Only environments see them in their own units.
    """

    observation_size: int
    goal_size: int
    action_low: tuple[float, ...]
    action_high: tuple[float, ...]
    # By key, in the order of a state. Left out, they are the three flat entries.
    forms: dict[str, Form] = field(default_factory=dict, compare=False, repr=False)

    def __post_init__(self) -> None:
        if not self.forms:
            sizes = zip(ENTRIES, (self.observation_size, *[self.goal_size] * 2), strict=True)
            self.forms.update({key: {"shape": [size], "dtype": "float64"} for key, size in sizes})

    def state_of(self, observation: Mapping[str, Any]) -> Array:
        """A copy of it as one vector, safe from environments that reuse their arrays."""
        if self._is_flat:
            parts = [observation[key] for key in self.forms]
        else:
            parts = [flatten(form, observation[key]) for key, form in self.forms.items()]
        return np.concatenate(parts, axis=-1, dtype=np.float64)

    def as_stored(self) -> dict[str, Any]:
        """The sizes and the bounds as config.json has them. A resume compares these."""
        sizes = {"observation": self.observation_size, "goal": self.goal_size}
        return {**sizes, "action_low": [*self.action_low], "action_high": [*self.action_high]}

    @property
    def goal_form(self) -> Form:
        return self.forms["achieved_goal"]

    @property
    def state_size(self) -> int:
        return self.observation_size + 2 * self.goal_size

    @property
    def action_size(self) -> int:
        return len(self.action_low)

    @cached_property
    def observation(self) -> slice:
        return slice(0, self.observation_size)

    @cached_property
    def achieved(self) -> slice:
        return slice(self.observation_size, self.observation_size + self.goal_size)

    @cached_property
    def desired(self) -> slice:
        return slice(self.observation_size + self.goal_size, self.state_size)

    def to_env_units(self, actions: Array) -> Array:
        low, high, centre, half_range = self._bounds
        scaled: Array = np.minimum(np.maximum(centre + half_range * actions, low), high)
        return scaled

    def from_env_units(self, actions: Array) -> Array:
        _, _, centre, half_range = self._bounds
        scaled: Array = (actions - centre) / np.where(half_range > 0, half_range, 1)
        return scaled

    @cached_property
    def _is_flat(self) -> bool:
        return all(len(x.get("shape", ())) == 1 and "counts" not in x for x in self.forms.values())

    @cached_property
    def _bounds(self) -> tuple[Array, Array, Array, Array]:
        low, high = np.array(self.action_low), np.array(self.action_high)
        return low, high, (low + high) / 2, (high - low) / 2
