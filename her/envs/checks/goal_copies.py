"""Finds the entries of an observation that show the desired goal beyond hindsight's reach."""

import numpy as np

from her.base.arrays import Array
from her.envs.episodes import Episode
from her.envs.spaces.layout import Layout

VALUES_FOR_A_PROOF = 5  # with fewer, as those of a few bits, two entries may agree by chance


def goal_copies(layout: Layout, episodes: list[Episode], fewest_values: int) -> tuple[int, ...]:
    """The entries that always equal one of the desired goal, or of its offset from the achieved."""
    states = np.concatenate([one.states for one in episodes])
    states[:, layout.is_image] = 0
    observed = states[:, layout.observation]
    copies: set[int] = set()
    for goal, achieved in zip(
        states[:, layout.desired].T, states[:, layout.achieved].T, strict=True
    ):
        # Where the goal starts solved, as a height on a table does, equality shows nothing.
        if len(np.unique(goal)) >= fewest_values and not _equals(achieved[:, None], goal).any():
            for column in (goal, goal - achieved, achieved - goal):
                copies.update(np.flatnonzero(_equals(observed, column)).tolist())
    return tuple(sorted(copies))


def _equals(columns: Array, column: Array) -> Array:
    differences = abs(columns - column[:, None]).max(axis=0)
    return np.asarray(differences < 1e-4 * np.ptp(column))
