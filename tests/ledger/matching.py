"""Finds the ledger's episode behind what her stored or sampled."""

from functools import lru_cache

import numpy as np

from ledger.observations import numbers_at

# A state ends with the two goals.
ACHIEVED = slice(-4, -2)
DESIRED = slice(-2, None)
ROUNDING = 1e-4  # her may keep states in float32. This is in the walker's own lengths.


@lru_cache(maxsize=500)
def true_states(episode):
    """The episode's states as her must have them, without the columns of images."""
    times = range(len(episode) + 1)
    return np.array([np.concatenate(list(numbers_at(episode, t).values())) for t in times])


def same_numbers(kind, numbers, others):
    """The entries that are not in the task's lengths are 0 or 1, so they round to themselves."""
    return numbers.shape == others.shape and abs(numbers - others).max() <= ROUNDING * kind.scale


class ByStart:
    """Episodes start at random places, so only replays of one seed share a start."""

    def __init__(self, kind, episodes):
        self._kind = kind
        self._episodes = episodes
        self._starts = np.array([one.states[0].position for one in episodes]).reshape(-1, 2)

    def find(self, first_state):
        """The latest episode that began in this state, or None."""
        start = self._kind.in_own_units(first_state[ACHIEVED])
        found = np.flatnonzero(abs(self._starts - start).max(axis=1) < ROUNDING / 10)
        return self._episodes[found[-1]] if len(found) else None


def with_their_episodes(run, stored_episodes):
    """Pair each with the episode that the task had played by then, or that the logs hold."""
    pairs = []
    for stored in stored_episodes:
        known = run.brought + run.ledger.played(0, stored.resets_so_far)
        pairs.append((stored, ByStart(run.kind, known).find(stored.states[0])))
    return pairs


def collected(run):
    """What the run stored after its start, each with the ledger's episode."""
    return with_their_episodes(run, [one for one in run.notes.stored if not one.is_before_start])


def samples(run):
    """Every sampled transition, each with the ledger's episode."""
    episodes = [episode for _, episode in collected(run) if episode is not None]
    by_start = ByStart(run.kind, run.brought + episodes)
    return [(row, by_start.find(row.first_state)) for row in run.notes.sampled]


def is_true_step(row, episode):
    if episode is None or row.length != len(episode):
        return False
    stored = np.array([row.stored_state, row.stored_next_state])
    return same_numbers(episode.kind, stored, true_states(episode)[row.t : row.t + 2])
