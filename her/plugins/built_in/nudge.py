"""The addition that explores onwards where the policy holds an object short of its goal."""

import numpy as np

from her.base.arrays import Array
from her.base.errors import InputError
from her.config.settings import Config
from her.envs.episodes import Episode
from her.envs.task import Task
from her.plugins.built_in.addition import Addition, Profile
from her.plugins.plugin import Steer
from her.plugins.views import RunView

_LEAST_PROGRESS = 0.2  # in tolerances
_STEPS_OF_A_STALL = 4
_STEPS_OF_A_TRY = 2
_FULL_MOVE = 0.5  # in tolerances. Longer ones count as directions alone.


class Nudge(Addition):
    """When the achieved goal stalls, acts as the agent did when it moved the way to the goal.

    An agent that has lifted a cube by a few centimetres has never seen it higher, so its critic
    gives it no reason to go on. A linear fit of actions to moves knows what "up" takes.
    """

    flag = "nudge"
    needs_tolerance = True

    def __init__(self) -> None:
        layout = self.run.layout
        # These are the sums of a ridge regression, over the steps that moved the achieved goal.
        self.moves_by_moves = np.eye(layout.goal_size)
        self.moves_by_actions = np.zeros((layout.goal_size, layout.action_size))

    @classmethod
    def fitted(cls, config: Config, task: Task) -> Config:
        if cls.is_on(config) and task.layout.discrete_actions:
            raise InputError("--nudge adds to an action, and these are discrete. Drop it.")
        return config

    @classmethod
    def derive(cls, profile: Profile) -> float:
        return 0.8 if profile.learns_to_move_an_object and not profile.config.dataset else 0.0

    def store(self, episode: Episode, rng: np.random.Generator) -> None:
        scales = self.run.scales
        places = episode.states[:, self.run.layout.achieved]
        has_moved = scales.has_moved(places[:-1], places[1:])
        moves = np.diff(places, axis=0)[has_moved] / scales.tolerances
        moves /= np.linalg.norm(moves, axis=1, keepdims=True).clip(min=_FULL_MOVE)
        self.moves_by_moves += moves.T @ moves
        self.moves_by_actions += moves.T @ episode.actions[has_moved]

    def steer(self, rng: np.random.Generator) -> Steer:
        return _Nudging(self.run, np.linalg.solve(self.moves_by_moves, self.moves_by_actions))


class _Nudging:
    """One episode's nudges. Each goes on for as long as it brings the goal nearer."""

    def __init__(self, run: RunView, actions_by_move: Array) -> None:
        self._run = run
        self._actions_by_move = actions_by_move
        self._has_moved = False
        self._nearest = np.inf
        self._waited = 0  # since the latest progress, or since the latest try ended
        self._tries_left = 0

    def __call__(self, t: int, state: Array, action: Array) -> Array:
        layout = self._run.layout
        scales = self._run.scales
        place = state[layout.achieved]
        if t == 0:
            self._start = place.copy()
        self._has_moved = self._has_moved or bool(scales.has_moved(self._start, place))
        way = (state[layout.desired] - place) / scales.tolerances
        if not self._is_due(float(np.linalg.norm(way))):
            return action
        direction = way @ self._actions_by_move
        direction /= np.linalg.norm(direction) or 1
        missing = max(self._run.config.nudge - action @ direction, 0)
        return np.asarray(np.clip(action + missing * direction, -1, 1))

    def _is_due(self, miss: float) -> bool:
        if miss < self._nearest - _LEAST_PROGRESS:
            self._nearest = miss
            self._waited = 0
            self._tries_left = _STEPS_OF_A_TRY if self._tries_left else 0
        elif self._has_moved and not self._tries_left:
            self._waited += 1
        if self._waited >= _STEPS_OF_A_STALL:
            self._nearest = miss
            self._waited = 0
            self._tries_left = _STEPS_OF_A_TRY
        if miss < 1:
            self._waited = self._tries_left = 0
        is_due = self._tries_left > 0
        self._tries_left -= is_due
        return is_due
