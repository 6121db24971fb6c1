"""Finds the entries of an observation that show the desired goal beyond hindsight's reach."""

import numpy as np

from her.base.arrays import Array
from her.envs.episodes import Episode
from her.envs.spaces.layout import Layout

VALUES_FOR_A_PROOF = 5  # with fewer, as those of a few bits, two entries may agree by chance


def goal_copies(layout: Layout, episodes: list[Episode], fewest_values: int) -> tuple[int, ...]:
    """The entries that always equal one of the desired goal, or of its offset from the achieved."""
    states = np.concatenate([episode.states for episode in episodes])
    states[:, layout.is_image] = 0
    observed = states[:, layout.observation]
    desired_columns = states[:, layout.desired].T
    achieved_columns = states[:, layout.achieved].T
    copies: set[int] = set()
    for desired, achieved in zip(desired_columns, achieved_columns, strict=True):
        if len(np.unique(desired)) < fewest_values:
            continue
        # Where the goal starts solved, as a height on a table does, equality shows nothing.
        if _equals(achieved[:, None], desired).any():
            continue
        for column in (desired, desired - achieved, achieved - desired):
            is_copy = _equals(observed, column)
            copies.update(np.flatnonzero(is_copy).tolist())
    return tuple(sorted(copies))


def _equals(columns: Array, column: Array) -> Array:
    """For each of `columns`, whether it equals `column` in every row, but for rounding."""
    differences = abs(columns - column[:, None]).max(axis=0)
    return np.asarray(differences < 1e-4 * np.ptp(column))
