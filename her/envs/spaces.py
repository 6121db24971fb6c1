"""Reads a task's layout from its spaces, and refuses those that DDPG + HER cannot work with."""

import numpy as np
from gymnasium import spaces

from her.base.errors import InputError
from her.envs.layout import ENTRIES, Layout
from her.envs.make import Env

_LARGEST_BOUND = 1e30  # tasks write "unbounded" as the largest float, too


def layout_of(env: Env, name: str) -> Layout:
    observed, actions = env.observation_space, env.action_space
    if not isinstance(observed, spaces.Dict):
        raise InputError(
            f"{name} has no goals: its observation space is a {type(observed).__name__}, "
            f"but HER needs a Dict of {', '.join(ENTRIES)}."
        )
    sizes = []
    for entry in ENTRIES:
        space = observed.spaces.get(entry)
        if space is None:
            raise InputError(f"{name} is no goal environment: its observations lack {entry!r}.")
        sizes.append(_flat_box(space, f"{name}'s {entry!r}").shape[0])
    if sizes[1] != sizes[2]:
        raise InputError(
            f"{name}'s achieved_goal has {sizes[1]} numbers and its desired_goal {sizes[2]}; "
            "HER puts one in the place of the other."
        )
    box = _flat_box(actions, f"{name}'s action space")
    if not np.issubdtype(box.dtype or float, np.floating):
        raise InputError(f"{name}'s actions are of type {box.dtype}; DDPG needs continuous ones.")
    if not (np.abs([box.low, box.high]) < _LARGEST_BOUND).all():
        raise InputError(f"{name}'s actions are unbounded. Give its action space finite bounds.")
    return Layout(sizes[0], sizes[1], tuple(box.low.tolist()), tuple(box.high.tolist()))


def _flat_box(space: object, what: str) -> spaces.Box:
    if not isinstance(space, spaces.Box):
        raise InputError(f"{what} is a {type(space).__name__}, but her needs a flat Box.")
    if len(space.shape) != 1:
        raise InputError(f"{what} has the shape {space.shape}, but her needs a flat Box.")
    return space
