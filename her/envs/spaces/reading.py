"""Reads a task's layout from its spaces, and refuses those that her cannot work with."""

import math
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.wrappers import FrameStackObservation

from her.base.errors import InputError, warn
from her.envs.building.make import Env
from her.envs.building.vector import wrappers_above_the_reward
from her.envs.spaces.forms import Form, leaves_of, size_of
from her.envs.spaces.image_axes import ImageAxes
from her.envs.spaces.layout import GOALS, Layout

_LARGEST_BOUND = 1e30  # tasks write "unbounded" as the largest float, too
_ADD_GOALS = (
    "Write a function that returns her.GoalWrapper(env, achieved=..., desired=..., tolerance=...), "
    "and name it as --env-name my_file:function."
)
_MAP_ACTIONS = (
    "With an ActionWrapper in --env-wrappers, give it a flat, bounded Box of floats, or a "
    "Discrete, MultiDiscrete or MultiBinary space."
)


class UnreadableError(InputError):
    """A space has no fixed size, as text has none."""


def declaration_of(env: Env, attribute: str) -> Any:
    """What the task or its outermost wrapper declares under this name, or None."""
    return env.get_wrapper_attr(attribute) if env.has_wrapper_attr(attribute) else None


def layout_of(
    env: Env,
    name: str,
    keys: Collection[str] | None = None,
    image_axes: Mapping[str, str] | None = None,
) -> Layout:
    """`keys` are the entries that a stored run or policy reads, and `image_axes` its images."""
    observed = env.observation_space
    if not isinstance(observed, spaces.Dict):
        kind = type(observed).__name__
        raise InputError(f"{name} has no goals: its observation space is a {kind}. {_ADD_GOALS}")
    for key in GOALS:
        if key not in observed.spaces:
            raise InputError(f"{name}'s observations lack {key!r}. {_ADD_GOALS}")
    declared_axes = declaration_of(env, "image_axes") or {}
    given_axes = image_axes or {}
    axes = ImageAxes(name, {**declared_axes, **given_axes}, asks=keys is None)

    forms = _observation_forms(observed, name, keys, axes)
    observation_size = sum(size_of(form) for form in forms.values())
    goal = _goal_form(env, name, axes)
    for key in GOALS:
        forms[key] = goal

    discrete_actions = _discrete_action_form(env, name)
    if discrete_actions:
        action_size = size_of(discrete_actions)
        low = (-1.0,) * action_size
        high = (1.0,) * action_size
    else:
        low, high = _action_bounds(env, name)
    layout = Layout(observation_size, size_of(goal), low, high, forms, discrete_actions)
    axes.require_entries_among(layout.leaves)
    return layout


def _observation_forms(
    observed: spaces.Dict, name: str, keys: Collection[str] | None, axes: ImageAxes
) -> dict[str, Form]:
    """The forms of all entries but the goals. The one called `observation` comes first."""
    forms = {}
    for key in sorted(observed, key=lambda key: key != "observation"):
        is_wanted = keys is None or key in keys
        if key in GOALS or not is_wanted:
            continue
        try:
            forms[key] = form_of(observed[key], f"{name}'s {key!r}", axes, key)
        except UnreadableError as error:
            if key == "observation":
                raise
            warn(f"The networks do not see this entry. {error}")
    return forms


def _goal_form(env: Env, name: str, axes: ImageAxes) -> Form:
    """A frame stack stacks the goals too, and `compute_reward` beneath it takes the newest."""
    stack = _frame_stack_of_the_goals(env)
    observed: Any = stack.env.observation_space if stack else env.observation_space
    achieved, desired = (form_of(observed[key], f"{name}'s {key!r}", axes, key) for key in GOALS)
    if _outline(achieved) != _outline(desired):
        raise InputError(
            f"{name}'s achieved_goal has {size_of(achieved)} numbers and its desired_goal "
            f"{size_of(desired)}, in another form. HER puts one in the place of the other, so "
            "give both one space, or choose them anew with her.GoalWrapper."
        )
    if stack:
        for _, leaf in leaves_of(achieved):
            leaf["frames"] = stack.stack_size
    return achieved


def _frame_stack_of_the_goals(env: Env) -> Any:
    """The only frame stack above the reward, if the task shows its goals unchanged, or None."""
    wrappers = wrappers_above_the_reward(env)
    stacks = [wrapper for wrapper in wrappers if isinstance(wrapper, FrameStackObservation)]
    if len(stacks) != 1:
        return None
    observed: Any = env.observation_space
    stacked_spaces = getattr(stacks[0].observation_space, "spaces", {})
    if all(observed[key] == stacked_spaces.get(key) for key in GOALS):
        return stacks[0]
    return None


def _discrete_action_form(env: Env, name: str) -> Form | None:
    space = env.action_space
    if isinstance(space, spaces.MultiBinary):
        space = spaces.MultiDiscrete(np.full(space.shape, 2), space.dtype or int)
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return form_of(space, name)
    return None


def _action_bounds(env: Env, name: str) -> tuple[tuple[float, ...], tuple[float, ...]]:
    box = env.action_space
    if not isinstance(box, spaces.Box):
        raise InputError(f"{name}'s action space is a {type(box).__name__}. {_MAP_ACTIONS}")
    if not np.issubdtype(box.dtype or float, np.floating) or len(box.shape) != 1:
        raise InputError(f"{name}'s actions are {box.dtype} of shape {box.shape}. {_MAP_ACTIONS}")
    if not (np.abs([box.low, box.high]) < _LARGEST_BOUND).all():
        raise InputError(f"{name}'s actions are unbounded. {_MAP_ACTIONS}")
    return tuple(box.low.tolist()), tuple(box.high.tolist())


def form_of(
    space: spaces.Space[object], what: str, axes: ImageAxes | None = None, entry: str = ""
) -> Form:
    """Describe a space. Without `axes`, nothing in it is an image."""
    if isinstance(space, spaces.Dict | spaces.Tuple) and len(space):
        parts = space.items() if isinstance(space, spaces.Dict) else enumerate(space)
        forms = []
        for key, part in parts:
            form = form_of(part, f"{what}[{key!r}]", axes, f"{entry}.{key}")
            forms.append([key, form])
        return {"parts": forms}
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        counts = space.n if isinstance(space, spaces.Discrete) else space.nvec
        return {
            "shape": list(np.shape(counts)),
            "dtype": str(space.dtype),
            "counts": np.ravel(counts).tolist(),
            "starts": np.ravel(space.start).tolist(),
        }
    if not isinstance(space, spaces.Box | spaces.MultiBinary):
        raise UnreadableError(
            f"{what} is a {type(space).__name__}, which has no fixed size. Turn it into features "
            "with an ObservationWrapper in --env-wrappers."
        )
    word = axes.of(entry, space) if axes else "none"
    if word != "none":
        return _image_form(space, channels_last=word == "HWC")
    # A Box is float32 unless told otherwise, whatever the task really returns.
    is_float = np.issubdtype(space.dtype or float, np.floating)
    dtype = "float64" if is_float else str(space.dtype)
    return {"shape": list(space.shape), "dtype": dtype}


def _image_form(space: spaces.Box | spaces.MultiBinary, *, channels_last: bool) -> Form:
    shape = list(space.shape)
    size = shape[-3:-1] if channels_last else shape[-2:]
    planes = [math.prod(shape) // math.prod(size), *size]
    form = {
        "shape": shape,
        "dtype": str(space.dtype),
        "planes": planes,
        "channels_last": channels_last,
    }
    if space.dtype == np.uint8:
        return form
    low = float(np.min(getattr(space, "low", 0)))
    high = float(np.max(getattr(space, "high", 1)))
    is_bounded = 0 < high - low < _LARGEST_BOUND
    form["range"] = [low, high] if is_bounded else [0.0, 1.0]
    return form


def _outline(form: Form) -> object:
    """What two goals must share for one to stand in the place of the other."""
    if "parts" in form:
        return {key: _outline(part) for key, part in form["parts"]}
    return form["shape"], form.get("counts"), form.get("planes")
