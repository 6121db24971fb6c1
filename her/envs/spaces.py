"""Reads a task's layout from its spaces, and refuses those that DDPG + HER cannot work with."""

import numpy as np
from gymnasium import spaces

from her.base.errors import InputError
from her.envs.forms import Form, size_of
from her.envs.layout import ENTRIES, Layout
from her.envs.make import Env

_LARGEST_BOUND = 1e30  # tasks write "unbounded" as the largest float, too
_SHORTEST_SIDE_OF_AN_IMAGE = 24


def layout_of(env: Env, name: str) -> Layout:
    observed, box = env.observation_space, env.action_space
    if not isinstance(observed, spaces.Dict):
        raise InputError(
            f"{name} has no goals: its observation space is a {type(observed).__name__}, "
            f"but HER needs a Dict of {', '.join(ENTRIES)}."
        )
    if missing := [entry for entry in ENTRIES if entry not in observed.spaces]:
        raise InputError(f"{name} is no goal environment: its observations lack {missing[0]!r}.")
    observation, achieved, desired = (_form_of(observed[x], f"{name}'s {x!r}") for x in ENTRIES)
    if _outline(achieved) != _outline(desired):
        raise InputError(
            f"{name}'s achieved_goal has {size_of(achieved)} numbers and its desired_goal "
            f"{size_of(desired)}, in another form; HER puts one in the place of the other."
        )
    if not isinstance(box, spaces.Box):
        raise InputError(f"{name}'s action space is a {type(box).__name__}; DDPG needs a Box.")
    if not np.issubdtype(box.dtype or float, np.floating):
        raise InputError(f"{name}'s actions are of type {box.dtype}; DDPG needs continuous ones.")
    if len(box.shape) != 1:
        raise InputError(f"{name}'s actions have the shape {box.shape}, but her needs a flat Box.")
    if not (np.abs([box.low, box.high]) < _LARGEST_BOUND).all():
        raise InputError(f"{name}'s actions are unbounded. Give its action space finite bounds.")
    bounds = tuple(box.low.tolist()), tuple(box.high.tolist())
    return Layout(size_of(observation), size_of(achieved), *bounds, observation, achieved)


def _form_of(space: spaces.Space[object], what: str) -> Form:
    if isinstance(space, spaces.Dict | spaces.Tuple) and len(space):
        parts = space.items() if isinstance(space, spaces.Dict) else enumerate(space)
        return {"parts": [[key, _form_of(part, f"{what}[{key!r}]")] for key, part in parts]}
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        counts = space.n if isinstance(space, spaces.Discrete) else space.nvec
        categories = {"counts": np.ravel(counts).tolist(), "starts": np.ravel(space.start).tolist()}
        return {"shape": list(np.shape(counts)), "dtype": str(space.dtype), **categories}
    if not isinstance(space, spaces.Box | spaces.MultiBinary):
        raise InputError(f"{what} is a {type(space).__name__}, which has no fixed size as numbers.")
    if len(space.shape) > 1 and isinstance(space, spaces.Box):
        has_pixels = space.dtype == np.uint8 and space.high.max() == np.iinfo(np.uint8).max
        if has_pixels or sorted(space.shape)[-2] >= _SHORTEST_SIDE_OF_AN_IMAGE:
            raise InputError(
                f"{what} is an image of the shape {space.shape}, and her has no networks for "
                "images. Give it features, by a wrapper."
            )
    # A Box is float32 unless told otherwise, whatever the task really returns.
    is_float = np.issubdtype(space.dtype or float, np.floating)
    return {"shape": list(space.shape), "dtype": "float64" if is_float else str(space.dtype)}


def _outline(form: Form) -> object:
    if "parts" in form:
        return {key: _outline(part) for key, part in form["parts"]}
    return form["shape"], form.get("counts")
