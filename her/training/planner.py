"""Maps the achieved goals of all workers, and decides whether the policy steers by waypoints."""

import math
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from her.agent.waypoints import Landmarks, Waypoints
from her.base.arrays import Array, State
from her.config.values import Settings
from her.envs.episodes import Episode
from her.envs.scales import UNNOTICED
from her.envs.task import Task
from her.replay.buffer import ReplayBuffer
from her.training.routes import Routes, have_been_passed, spread_landmarks
from mpi_utils.world import World

_STEPS_BEFORE_A_MAP = 4000  # with fewer, every task looks like a maze
# The stored steps grow by these factors from one map to the next.
_GROWTH_WHILE_OFF = 1.25
_GROWTH_WHILE_ON = 1.1
_CANDIDATES = 4096  # for landmarks, over all workers
_NEWEST_EPISODES = 256  # whose goals are surveyed, over all workers
_MOST_STALLS = 256
_STEPS_OF_A_STALL = 8  # in which the achieved goal moves less than its tolerance
_MOST_ROWS = 2**20  # whose moves join landmarks, over all workers

# Of the newest episodes, those whose start is joined to their goal, and those that need a detour:
_JOINED_RATE_OF_A_COMPLETE_MAP = 0.8
_DETOUR_RATE_TO_SWITCH_ON = 0.2
_DETOUR_RATE_TO_STAY_ON = 0.1
# Some episodes go the other way than the policy, to show whether waypoints help.
_CONTROL_SHARE = 1 / 8
_MEMORY_IN_EPISODES = 2000
_STANDARD_ERRORS = 2.0
_LEAST_SHARE_OF_FAILURES_CURED = 0.15


class Seen(NamedTuple):
    """What one buffer adds to a map."""

    candidates: Array
    starts: Array  # the first achieved goals of its newest episodes
    goals: Array  # and their desired ones


class Trial(NamedTuple):
    """How one worker's new episodes went. As one row of numbers, it is pooled over all workers."""

    outcomes: Array  # failures and successes without waypoints, and then with them
    stall: Array  # the achieved goal and the waypoint where a guided episode stuck, or NaN
    passes: Array  # for each earlier stall, whether an episode has now got through there


class Planner:
    """Equal on all ranks. It reads training episodes alone, and never an evaluation."""

    def __init__(self, settings: Settings, task: Task, world: World) -> None:
        self._settings = settings
        self._world = world
        self._layout = task.layout
        self._scales = task.scales
        tolerances = np.array(task.scales.tolerances)
        self._weights = np.where(tolerances < UNNOTICED, 1 / tolerances, 0)
        self._waypoints: Waypoints | None = None  # of the latest map, if it calls for any
        self._is_inherited = False
        self._stored_steps = 0
        self._mapped_steps = 0
        self._detour_rate = 0.0
        # Rows for episodes without and with waypoints; columns for failures and successes.
        self._outcomes = np.zeros((2, 2))
        self._stalls = np.zeros((0, 2, task.layout.goal_size))

    @property
    def waypoints(self) -> Waypoints | None:
        """Those of the policy that is evaluated and saved."""
        return None if self._are_in_vain() else self._waypoints

    def choose_guided(self, count: int, rng: np.random.Generator) -> list[bool]:
        """Say for each new training episode whether it follows waypoints."""
        if self._waypoints is None or not self._settings.tries_waypoints:
            return [self._waypoints is not None] * count
        is_control = rng.random(count) < _CONTROL_SHARE
        return [bool(each) for each in is_control == self._are_in_vain()]

    def guided(self, states: Array, is_guided: Array) -> Array:
        """Return the states of training episodes as the actor sees them."""
        if self._waypoints is None:
            return states
        return np.where(is_guided[:, None], self._waypoints.guided(states, self._layout), states)

    def trial_of(self, episodes: Sequence[Episode]) -> Trial:
        outcomes = np.zeros((2, 2))
        stall = np.full((2, self._layout.goal_size), np.nan)
        passes = np.zeros(_MOST_STALLS)
        for episode in episodes:
            if len(self._stalls):
                passes[: len(self._stalls)] += self._stalls_passed_by(episode)
            if self._waypoints is None or episode.chosen_goal is not None:
                continue  # its success says nothing of a plugin's goal
            outcomes[int(episode.was_guided), int(episode.successes[-1])] += 1
            if episode.was_guided and self._has_stalled(episode):
                (last,) = self._waypoints.guided(episode.states[-1:], self._layout)
                stall[:] = last[self._layout.achieved], last[self._layout.desired]
        return Trial(outcomes.ravel(), stall.ravel(), passes)

    def add_round(self, n_steps: int, trials: Trial) -> None:
        """Take in what all workers have just stored. `trials` has a row for each."""
        self._stored_steps += n_steps
        outcomes = trials.outcomes.sum(axis=0).reshape(2, 2)
        self._outcomes = self._outcomes * math.exp(-outcomes.sum() / _MEMORY_IN_EPISODES) + outcomes
        stalls = trials.stall.reshape(-1, *self._stalls.shape[1:])
        stalls = stalls[~np.isnan(stalls[:, 0, 0])]
        is_unrefuted = ~trials.passes[:, : len(self._stalls)].any(axis=0)
        self._stalls = np.concatenate([self._stalls[is_unrefuted], stalls])[-_MOST_STALLS:]

    def inherit(self, waypoints: Waypoints | None) -> None:
        """A warm start keeps its source's map, until its own joins most starts to their goals."""
        self._waypoints = waypoints
        self._is_inherited = waypoints is not None

    def renew(self, buffers: Sequence[ReplayBuffer]) -> None:
        """Make a new map from this rank's buffers and all others, if one is due. Collective."""
        first = _STEPS_BEFORE_A_MAP if self._settings.tries_waypoints else 1
        growth = _GROWTH_WHILE_ON if self._waypoints else _GROWTH_WHILE_OFF
        due_at = max(first, growth * self._mapped_steps)
        if not self._settings.waypoints or self._stored_steps < due_at:
            return
        self._mapped_steps = self._stored_steps
        world = self._world
        n_workers = self._settings.num_workers
        of_ranks = world.gather([_seen_in(buffer, n_workers) for buffer in buffers if len(buffer)])
        seen = Seen(*map(np.concatenate, zip(*chain(*of_ranks), strict=True)))
        # Rank 0 decides, since other processors may round otherwise.
        most = self._settings.waypoints
        picked = spread_landmarks(seen.candidates, self._weights, most) if world.is_root else None
        landmarks, radius = world.broadcast(picked)
        moves = np.zeros((len(landmarks.goals),) * 2, np.int64)
        for buffer in buffers:
            np.add.at(moves, _moves_in(buffer, landmarks, n_workers), 1)
        world.sum_in_place(moves)
        if world.is_root:
            self._decide(Routes(landmarks, radius, moves, self._stalls), seen)
        self.load_state_dict(world.broadcast(self.state_dict()))

    def columns(self) -> dict[str, float]:
        if not self._settings.waypoints:
            return {}
        waypoints = self.waypoints
        n_landmarks = len(waypoints.stops) if waypoints else 0
        return {"landmarks": n_landmarks, "detour_rate": self._detour_rate}

    def state_dict(self) -> State:
        return {
            "waypoints": self._waypoints.arrays() if self._waypoints else {},
            "is_inherited": self._is_inherited,
            "steps": [self._stored_steps, self._mapped_steps],
            "detour_rate": self._detour_rate,
            "outcomes": self._outcomes,
            "stalls": self._stalls,
        }

    def load_state_dict(self, state: State) -> None:
        arrays = state["waypoints"]
        self._waypoints = Waypoints.from_arrays(**arrays) if arrays else None
        self._is_inherited = state["is_inherited"]
        self._stored_steps, self._mapped_steps = state["steps"]
        self._detour_rate = state["detour_rate"]
        self._outcomes = np.array(state["outcomes"])
        self._stalls = np.reshape(state["stalls"], (-1, 2, self._layout.goal_size))

    def _decide(self, routes: Routes, seen: Seen) -> None:
        is_joined, is_detour = routes.survey(seen.starts, seen.goals)
        self._detour_rate = float(is_detour.mean())
        if self._is_inherited and is_joined.mean() < _JOINED_RATE_OF_A_COMPLETE_MAP:
            return
        self._is_inherited = False
        needed = _DETOUR_RATE_TO_STAY_ON if self._waypoints else _DETOUR_RATE_TO_SWITCH_ON
        is_wanted = self._detour_rate >= needed or not self._settings.tries_waypoints
        self._waypoints = routes.waypoints() if is_wanted else None

    def _has_stalled(self, episode: Episode) -> bool:
        if episode.successes.any() or episode.terminated or len(episode) < _STEPS_OF_A_STALL:
            return False
        before, last = episode.states[[-1 - _STEPS_OF_A_STALL, -1], self._layout.achieved]
        return bool(self._scales.tolerances_apart(before, last) < 1)

    def _stalls_passed_by(self, episode: Episode) -> Array:
        path = episode.states[:, self._layout.achieved]
        weights = self._weights
        return have_been_passed((self._stalls - path[0]) * weights, (path - path[0]) * weights)

    def _are_in_vain(self) -> bool:
        """Whether the episodes rule out that waypoints cure a good part of the failures.

        No gain is a loss: an actor that is fed near goals learns the far ones more slowly. That
        happens where goals lie on a curved surface, as rotations do, which looks like a wall.
        """
        counts = self._outcomes.sum(axis=1) + 2  # a uniform prior
        bare, guided = rates = (self._outcomes[:, 1] + 1) / counts
        error = math.sqrt((rates * (1 - rates) / counts).sum())
        greatest_gain = guided - bare + _STANDARD_ERRORS * error
        is_small = greatest_gain < _LEAST_SHARE_OF_FAILURES_CURED * (1 - bare)
        return self._settings.tries_waypoints and bool(is_small)


def _seen_in(buffer: ReplayBuffer, n_workers: int) -> Seen:
    layout = buffer.layout
    rows = buffer.rows_in_order()
    spaced = rows[:: math.ceil(len(rows) * n_workers / _CANDIDATES)]
    firsts = rows[buffer.step_numbers[rows] == 0][-math.ceil(_NEWEST_EPISODES / n_workers) :]
    return Seen(
        candidates=buffer.states[spaced, layout.achieved],
        starts=buffer.states[firsts, layout.achieved],
        goals=buffer.states[firsts, layout.desired],
    )


def _moves_in(buffer: ReplayBuffer, landmarks: Landmarks, n_workers: int) -> tuple[Array, Array]:
    """For each step, the nearest landmark before it, and the nearest after it."""
    rows = buffer.rows_in_order()[-(_MOST_ROWS // n_workers) :]
    places = landmarks.nearest(buffer.states[rows, buffer.layout.achieved])
    is_step = buffer.step_numbers[rows[1:]] > 0  # from one episode to the next is no move
    return places[:-1][is_step], places[1:][is_step]
