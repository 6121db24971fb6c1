"""The steps that led to a state, which a policy with a history sees beside it."""

from typing import NamedTuple

import numpy as np

from her.base.arrays import Array


class Past(NamedTuple):
    """The earlier steps of some episodes, oldest first, as (rows, steps, ...).

    It never reaches into another episode. Before the start, the first state stands in, with an
    action of zeros. Nothing reads the desired goals of these states.
    """

    states: Array
    actions: Array  # the one that was taken in each state
    is_real: Array  # False before the start

    @classmethod
    def at_start(cls, states: Array, n_steps: int, action_size: int) -> "Past":
        """That of the first states of episodes."""
        return cls(
            states=np.repeat(states[:, None], n_steps, axis=1),
            actions=np.zeros((len(states), n_steps, action_size), np.float32),
            is_real=np.zeros((len(states), n_steps), bool),
        )
