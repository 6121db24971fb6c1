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
            sizes = (self.observation_size, self.goal_size, self.goal_size)
            for key, size in zip(ENTRIES, sizes, strict=True):
                self.forms[key] = {"shape": [size], "dtype": "float64"}
        for name, leaf in self.leaves.items():
            if "planes" in leaf.form:
                self.image_shapes[name] = leaf.form["shape"]

    def state_of(self, observation: Mapping[str, Any], held: list[Array] | None = None) -> Array:
        """A copy of it as one vector, safe from environments that reuse their arrays."""
        if self._is_flat:
            parts = [observation[key] for key in self.forms]
        else:
            parts = [flatten(form, observation[key], held) for key, form in self.forms.items()]
        return np.concatenate(parts, axis=-1, dtype=np.float64)

    def as_stored(self) -> dict[str, Any]:
        """The sizes and the bounds as config.json has them. A resume compares these."""
        stored: dict[str, Any] = {
            "observation": self.observation_size,
            "goal": self.goal_size,
            "action_low": list(self.action_low),
            "action_high": list(self.action_high),
        }
        if self.discrete_actions:
            stored["discrete_actions"] = self.discrete_actions
        if self.image_shapes:
            stored["images"] = self.image_shapes
        return stored

    def __str__(self) -> str:
        entries = ", ".join(f"{name} {shape_of(leaf.form)}" for name, leaf in self.leaves.items())
        if self.discrete_actions:
            actions = f"actions of {self.discrete_actions['counts']} choices"
        else:
            actions = f"actions from {list(self.action_low)} to {list(self.action_high)}"
        return f"{entries} and {actions}"

    @cached_property
    def image_axes(self) -> dict[str, str]:
        """How each entry with several axes is read, in the words of --image-axes."""
        words = {}
        for name, leaf in self.leaves.items():
            if "planes" in leaf.form:
                words[name] = "HWC" if leaf.form["channels_last"] else "HW"
            elif len(leaf.form["shape"]) > 1:
                words[name] = "none"
        return words

    @cached_property
    def pixel_ranges(self) -> Array:
        """For each column of a state, the values that stand for black and white in its plane."""
        ranges = np.zeros((self.state_size, 2), np.float32)
        for leaf in self.leaves.values():
            ranges[leaf.columns] = leaf.form.get("range", (0, 255))
        return ranges

    @cached_property
    def has_only_bytes(self) -> bool:
        """Whether no image is of another type."""
        return not any("range" in leaf.form for leaf in self.leaves.values())

    @cached_property
    def leaves(self) -> dict[str, Leaf]:
        """By name, such as `image`, or `desired_goal.image` for a nested one."""
        leaves = {}
        start = 0
        for path, form in leaves_of({"parts": self.forms.items()}):
            name = ".".join(map(str, path))
            end = start + size_of(form)
            leaves[name] = Leaf(path, form, range(start, end))
            start = end
        return leaves

    def columns_of(self, keys: Collection[str] | None) -> set[int]:
        """The columns of a state that hold these entries. None stands for all entries."""
        if keys is None:
            return set(range(self.state_size))
        columns: set[int] = set()
        for key in keys:
            # A key names a leaf, or else all leaves that are nested beneath it.
            found = [leaf for name, leaf in self.leaves.items() if f"{name}.".startswith(f"{key}.")]
            if not found:
                raise InputError(
                    f"The observation has no entry {key!r}. It has {', '.join(self.leaves)}."
                    + did_you_mean(key, self.leaves)
                )
            for leaf in found:
                columns.update(leaf.columns)
        return columns

    @cached_property
    def is_image(self) -> Array:
        """For each column of a state, whether it is the id of a plane of an image."""
        image_columns = list(self.columns_of(self.image_shapes))
        return np.isin(np.arange(self.state_size), image_columns)

    @cached_property
    def has_goal_image(self) -> bool:
        """Such goals have no distances between them, and none can be made up."""
        return bool(self.is_image[self.desired].any())

    def image_size(self, columns: Collection[int]) -> tuple[int, int]:
        """The height and the width that the images in these columns all fit into."""
        height = 0
        width = 0
        for name in self.image_shapes:
            image = self.leaves[name]
            if image.columns[0] in columns:
                _, image_height, image_width = image.form["planes"]
                height = max(height, image_height)
                width = max(width, image_width)
        return height, width

    @cached_property
    def goal_form(self) -> Form:
        """The form of a goal as `compute_reward` and `set_goal` take it."""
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
        if self.discrete_actions:
            return tuple(self.discrete_actions["shape"])
        return (self.action_size,)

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

    def with_only(self, keys: Collection[str]) -> "Layout":
        """The layout of states without the other entries."""
        forms = {key: form for key, form in self.forms.items() if key in keys}
        size = sum(size_of(form) for key, form in forms.items() if key not in GOALS)
        return replace(self, observation_size=size, forms=forms)

    def acting_between(self, ends: Any) -> "Layout":
        """The layout in which -1 and 1 stand for these actions, clipped to the task's bounds."""
        low, high = ends
        action_range = (tuple(low), tuple(high))
        if action_range == (self.action_low, self.action_high):
            return replace(self, action_range=None)
        return replace(self, action_range=action_range)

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

    def as_executed(self, actions: Array) -> Array:
        """What the task really gets of these actions, again in [-1, 1]."""
        if self.discrete_actions or self.action_range:
            return self.from_env_units(self.to_env_units(actions))
        return actions

    @cached_property
    def _is_flat(self) -> bool:
        """Whether every entry is a plain vector already."""
        forms = self.forms.values()
        return all(form.keys() == {"shape", "dtype"} and len(form["shape"]) == 1 for form in forms)

    @cached_property
    def _bounds(self) -> tuple[Array, Array, Array, Array]:
        """The task's low and high bounds, and the centre and half the range of the actions."""
        low_end, high_end = np.array(self.action_ends)
        centre = (low_end + high_end) / 2
        half_range = (high_end - low_end) / 2
        return np.array(self.action_low), np.array(self.action_high), centre, half_range
