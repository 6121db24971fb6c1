"""The built-in sources of hindsight goals."""

from collections.abc import Callable

from numpy.random import Generator

from her.base.arrays import Array
from her.replay.buffer import Steps

# From the steps to relabel, to one new goal for each.
Strategy = Callable[[Steps, Generator], Array]


def future(steps: Steps, rng: Generator) -> Array:
    """A goal achieved later in the same episode: in one of the states t + 1 to T."""
    return steps.achieved_at(rng.integers(steps.t + 1, steps.length + 1))


def final(steps: Steps, rng: Generator) -> Array:
    """The goal achieved in the episode's last state, T."""
    return steps.achieved_at(steps.length)


def episode(steps: Steps, rng: Generator) -> Array:
    """A goal achieved by any step of the same episode: in one of the states 1 to T."""
    return steps.achieved_at(rng.integers(1, steps.length + 1))


def random(steps: Steps, rng: Generator) -> Array:
    """A goal achieved by any step in the buffer."""
    others = steps.draw_others(len(steps), rng)
    return others.achieved_at(others.t + 1)


def none(steps: Steps, rng: Generator) -> Array:
    """The goal that was really pursued, which leaves plain DDPG."""
    return steps.desired_at(steps.t)
