"""Reads a task's layout from its spaces, and refuses those that her cannot work with."""

import math
from collections.abc import Collection

import numpy as np
from gymnasium import spaces

from her.base.errors import InputError
from her.base.notices import warn
from her.envs.building.make import Env
from her.envs.spaces.forms import Form, size_of
from her.envs.spaces.layout import GOALS, Layout

_LARGEST_BOUND = 1e30  # tasks write "unbounded" as the largest float, too
_SMALLEST_IMAGE_SIDE = 16  # a smaller array of bytes is a grid, in which every cell counts
_ADD_GOALS = (
    "Write a function that returns her.GoalWrapper(env, achieved=..., desired=..., tolerance=...), "
    "and name it as --env-name my_file:function."
)
_MAP_ACTIONS = (
    "With an ActionWrapper in --env-wrappers, give it a flat, bounded Box of floats, or a "
    "Discrete, MultiDiscrete or MultiBinary space."
)


def layout_of(env: Env, name: str, keys: Collection[str] | None = None) -> Layout:
    """`keys` are the entries of the observation that a stored run or policy reads."""
    observed = env.observation_space
    if not isinstance(observed, spaces.Dict):
        kind = type(observed).__name__
        raise InputError(f"{name} has no goals: its observation space is a {kind}. {_ADD_GOALS}")
    if missing := [key for key in GOALS if key not in observed.spaces]:
        raise InputError(f"{name}'s observations lack {missing[0]!r}. {_ADD_GOALS}")
    forms = {}
    for key in sorted(observed, key=lambda key: key != "observation"):
        if key not in GOALS and (keys is None or key in keys):
            try:
                forms[key] = form_of(observed[key], f"{name}'s {key!r}")
            except InputError as error:
                if key == "observation":
                    raise
                warn(f"The networks do not see this entry. {error}")
    achieved, desired = (form_of(observed[key], f"{name}'s {key!r}") for key in GOALS)
    if _outline(achieved) != _outline(desired):
        raise InputError(
            f"{name}'s achieved_goal has {size_of(achieved)} numbers and its desired_goal "
            f"{size_of(desired)}, in another form. HER puts one in the place of the other, so "
            "give both one space, or choose them anew with her.GoalWrapper."
        )
    sizes = sum(map(size_of, forms.values())), size_of(achieved)
    forms |= dict.fromkeys(GOALS, achieved)
    if isinstance(acted := env.action_space, spaces.MultiBinary):
        acted = spaces.MultiDiscrete(np.full(acted.shape, 2), acted.dtype or int)
    if isinstance(acted, spaces.Discrete | spaces.MultiDiscrete):
        size = size_of(discrete := form_of(acted, name))
        return Layout(*sizes, (-1.0,) * size, (1.0,) * size, forms, discrete)
    return Layout(*sizes, *_action_bounds(env, name), forms)


def _action_bounds(env: Env, name: str) -> tuple[tuple[float, ...], tuple[float, ...]]:
    box = env.action_space
    if not isinstance(box, spaces.Box):
        raise InputError(f"{name}'s action space is a {type(box).__name__}. {_MAP_ACTIONS}")
    if not np.issubdtype(box.dtype or float, np.floating) or len(box.shape) != 1:
        raise InputError(f"{name}'s actions are {box.dtype} of shape {box.shape}. {_MAP_ACTIONS}")
    if not (np.abs([box.low, box.high]) < _LARGEST_BOUND).all():
        raise InputError(f"{name}'s actions are unbounded. {_MAP_ACTIONS}")
    return tuple(box.low.tolist()), tuple(box.high.tolist())


def form_of(space: spaces.Space[object], what: str) -> Form:
    if isinstance(space, spaces.Dict | spaces.Tuple) and len(space):
        parts = space.items() if isinstance(space, spaces.Dict) else enumerate(space)
        return {"parts": [[key, form_of(part, f"{what}[{key!r}]")] for key, part in parts]}
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        counts = space.n if isinstance(space, spaces.Discrete) else space.nvec
        categories = {"counts": np.ravel(counts).tolist(), "starts": np.ravel(space.start).tolist()}
        return {"shape": list(np.shape(counts)), "dtype": str(space.dtype), **categories}
    remedy = "Turn it into features with an ObservationWrapper in --env-wrappers."
    if not isinstance(space, spaces.Box | spaces.MultiBinary):
        raise InputError(f"{what} is a {type(space).__name__}, which has no fixed size. {remedy}")
    is_bytes = isinstance(space, spaces.Box) and space.dtype == np.uint8 and space.high.max() == 255
    channels_last = len(shape := list(space.shape)) > 2 and shape[-1] < shape[-3]
    size = shape[-3:-1] if channels_last else shape[-2:]
    if is_bytes and len(size) == 2 and min(size) >= _SMALLEST_IMAGE_SIDE:
        planes = [math.prod(shape) // math.prod(size), *size]
        return {"shape": shape, "dtype": "uint8", "planes": planes, "channels_last": channels_last}
    # A Box is float32 unless told otherwise, whatever the task really returns.
    is_float = np.issubdtype(space.dtype or float, np.floating)
    return {"shape": shape, "dtype": "float64" if is_float else str(space.dtype)}


def _outline(form: Form) -> object:
    if "parts" in form:
        return {key: _outline(part) for key, part in form["parts"]}
    return form["shape"], form.get("counts"), form.get("planes")
