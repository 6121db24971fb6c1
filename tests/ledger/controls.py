"""The task's action spaces, and how an action pushes the walker."""

import numpy as np
from gymnasium import spaces

_COMPASS = np.array([[0, 0], [1, 0], [0, 1], [-1, 0], [0, -1]])
_CENTRES_AND_HALF_RANGES = {
    "box": (np.zeros(2), np.ones(2)),
    "odd box": (np.array([0.7, -30.0]), np.array([0.1, 45.0])),
}


def action_space(kind):
    if kind.actions == "discrete":
        return spaces.Discrete(len(_COMPASS), start=2)
    if kind.actions == "multi-discrete":
        return spaces.MultiDiscrete([3, 4])
    if kind.actions == "multi-binary":
        return spaces.MultiBinary(2)
    centre, half_range = _CENTRES_AND_HALF_RANGES[kind.actions]
    low = centre - kind.action_range * half_range
    high = centre + kind.action_range * half_range
    return spaces.Box(low.astype(np.float32), high.astype(np.float32))


def push_of(kind, action):
    """An action means the same under any `action_range`, which changes only what is allowed."""
    if kind.actions == "discrete":
        return _COMPASS[action - 2]
    if kind.actions == "multi-discrete":
        return action / np.array([1, 1.5]) - 1
    if kind.actions == "multi-binary":
        return 2.0 * action - 1
    centre, half_range = _CENTRES_AND_HALF_RANGES[kind.actions]
    return (action - centre) / half_range


def is_legal(space, action):
    """This is `space.contains`, without its objection to a wider type of number."""
    if action.shape != space.shape:
        return False
    if isinstance(space, spaces.Box):
        return bool(((space.low <= action) & (action <= space.high)).all())
    return action.dtype.kind in "iub" and space.contains(action.astype(space.dtype))
