"""A task's observations and actions as flat vectors. Nothing here imports a simulator."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from her.base.arrays import Array
from her.base.errors import InputError, did_you_mean
from her.envs.spaces.forms import Form, flatten, leaves_of, shape_of, size_of, unflatten, unstacked

GOALS = ("achieved_goal", "desired_goal")
ENTRIES = ("observation", *GOALS)
ActionRange = tuple[tuple[float, ...], tuple[float, ...]]


class Leaf(NamedTuple):
    """An array among the entries of an observation."""

    path: tuple[Any, ...]
    form: Form
    columns: range  # of a state


@dataclass(frozen=True)
class Layout:
    """A *state* is one vector: the observation, the achieved goal, then the desired goal.

    The observation is made of all entries of the task's dict but the goals. Inside her, actions lie
    in [-1, 1]. Only environments see them in their own units. Discrete actions are one-hot.
    """

    observation_size: int
    goal_size: int
    action_low: tuple[float, ...]
    action_high: tuple[float, ...]
    # By key, in the order of a state. Left out, they are the three flat entries.
    forms: dict[str, Form] = field(default_factory=dict, compare=False, repr=False)
    discrete_actions: Form | None = field(default=None, hash=False)
    # The low and high ends that -1 and 1 stand for, where a stored policy's are not the bounds.
    action_range: ActionRange | None = field(default=None, compare=False, repr=False)
    image_shapes: dict[str, list[int]] = field(default_factory=dict, init=False, hash=False)

    def __post_init__(self) -> None:
        if not self.forms:
            sizes = zip(ENTRIES, (self.observation_size, *[self.goal_size] * 2), strict=True)
            self.forms.update({key: {"shape": [size], "dtype": "float64"} for key, size in sizes})
        images = {name: x.form["shape"] for name, x in self.leaves.items() if "planes" in x.form}
        self.image_shapes.update(images)

    def state_of(self, observation: Mapping[str, Any], held: list[Array] | None = None) -> Array:
        """A copy of it as one vector, safe from environments that reuse their arrays."""
        if self._is_flat:
            parts = [observation[key] for key in self.forms]
        else:
            parts = [flatten(form, observation[key], held) for key, form in self.forms.items()]
        return np.concatenate(parts, axis=-1, dtype=np.float64)

    def as_stored(self) -> dict[str, Any]:
        """The sizes and the bounds as config.json has them. A resume compares these."""
        sizes = {"observation": self.observation_size, "goal": self.goal_size}
        bounds = {"action_low": [*self.action_low], "action_high": [*self.action_high]}
        others = {"discrete_actions": self.discrete_actions, "images": self.image_shapes}
        return sizes | bounds | {name: one for name, one in others.items() if one}

    def __str__(self) -> str:
        entries = (f"{x} {shape_of(one.form)}" for x, one in self.leaves.items())
        actions = f"actions from {[*self.action_low]} to {[*self.action_high]}"
        if self.discrete_actions:
            actions = f"actions of {self.discrete_actions['counts']} choices"
        return f"{', '.join(entries)} and {actions}"

    @cached_property
    def image_axes(self) -> dict[str, str]:
        """How each entry with several axes is read, in the words of --image-axes."""
        words = {}
        for name, (_, form, _) in self.leaves.items():
            if "planes" in form:
                words[name] = "HWC" if form["channels_last"] else "HW"
            elif len(form["shape"]) > 1:
                words[name] = "none"
        return words

    @cached_property
    def pixel_ranges(self) -> Array:
        """For each column of a state, the values that stand for black and white in its plane."""
        ranges = np.zeros((self.state_size, 2), np.float32)
        for _, form, columns in self.leaves.values():
            ranges[columns] = form.get("range", (0, 255))
        return ranges

    @cached_property
    def has_only_bytes(self) -> bool:
        """Whether no image is of another type."""
        return not any("range" in one.form for one in self.leaves.values())

    @cached_property
    def leaves(self) -> dict[str, Leaf]:
        """By name, such as `image`, or `desired_goal.image` for a nested one."""
        leaves, first = {}, 0
        for path, form in leaves_of({"parts": self.forms.items()}):
            columns = range(first, first := first + size_of(form))
            leaves[".".join(map(str, path))] = Leaf(path, form, columns)
        return leaves

    def columns_of(self, keys: Collection[str] | None) -> set[int]:
        """The columns of a state that hold these entries. None stands for all entries."""
        columns = set(range(self.state_size if keys is None else 0))
        for key in keys or ():
            found = [x for name, x in self.leaves.items() if f"{name}.".startswith(f"{key}.")]
            if not found:
                raise InputError(
                    f"The observation has no entry {key!r}. It has {', '.join(self.leaves)}."
                    + did_you_mean(key, self.leaves)
                )
            columns.update(*(one.columns for one in found))
        return columns

    @cached_property
    def is_image(self) -> Array:
        """For each column of a state, whether it is the id of a plane of an image."""
        return np.isin(np.arange(self.state_size), [*self.columns_of(self.image_shapes)])

    @cached_property
    def has_goal_image(self) -> bool:
        """Such goals have no distances between them, and none can be made up."""
        return bool(self.is_image[self.desired].any())

    def image_size(self, columns: Collection[int]) -> tuple[int, int]:
        """The height and the width that the images in these columns all fit into."""
        images = (self.leaves[name] for name in self.image_shapes)
        sizes = [one.form["planes"][1:] for one in images if one.columns[0] in columns]
        height, width = np.max([[0, 0], *sizes], axis=0).tolist()
        return height, width

    @cached_property
    def goal_form(self) -> Form:
        """That of a goal as `compute_reward` and `set_goal` take it."""
        return unstacked(self.forms["achieved_goal"])

    @property
    def state_size(self) -> int:
        return self.observation_size + 2 * self.goal_size

    @property
    def action_size(self) -> int:
        return len(self.action_low)

    @property
    def action_shape(self) -> tuple[int, ...]:
        """The shape of an action as the environment takes it."""
        return tuple((self.discrete_actions or {"shape": [self.action_size]})["shape"])

    @cached_property
    def observation(self) -> slice:
        return slice(0, self.observation_size)

    @cached_property
    def achieved(self) -> slice:
        return slice(self.observation_size, self.observation_size + self.goal_size)

    @cached_property
    def desired(self) -> slice:
        return slice(self.observation_size + self.goal_size, self.state_size)

    @property
    def action_ends(self) -> ActionRange:
        """The actions that -1 and 1 stand for."""
        return self.action_range or (self.action_low, self.action_high)

    def acting_between(self, ends: Any) -> "Layout":
        """The layout in which -1 and 1 stand for these actions, clipped to the task's bounds."""
        low, high = (tuple(one) for one in ends)
        is_usual = (low, high) == (self.action_low, self.action_high)
        return replace(self, action_range=None if is_usual else (low, high))

    def to_env_units(self, actions: Array) -> Array:
        """Scale actions to the task's bounds, or take the best choice of each discrete entry."""
        if self.discrete_actions:
            return unflatten(self.discrete_actions, actions)  # type: ignore[no-any-return]
        low, high, centre, half_range = self._bounds
        scaled: Array = np.minimum(np.maximum(centre + half_range * actions, low), high)
        return scaled

    def from_env_units(self, actions: Array) -> Array:
        if self.discrete_actions:
            return flatten(self.discrete_actions, actions)
        _, _, centre, half_range = self._bounds
        scaled: Array = (actions - centre) / np.where(half_range > 0, half_range, 1)
        return scaled

    @cached_property
    def _is_flat(self) -> bool:
        forms = self.forms.values()
        return all(x.keys() == {"shape", "dtype"} and len(x["shape"]) == 1 for x in forms)

    @cached_property
    def _bounds(self) -> tuple[Array, Array, Array, Array]:
        low, high = np.array(self.action_ends)
        bounds = np.array(self.action_low), np.array(self.action_high)
        return *bounds, (low + high) / 2, (high - low) / 2
