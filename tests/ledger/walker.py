"""The task: walk to a goal in a square. It writes each reset and each step into the ledger."""

import math

import gymnasium
import numpy as np

from ledger.controls import action_space, is_legal, push_of
from ledger.kinds import TOLERANCE, TOLL
from ledger.observations import shown_by_task, space_of
from ledger.records import Episode, State, Step, open_ledger

_PACE = 0.25
_EDGE = 0.8


class Walker(gymnasium.Env):
    def __init__(self, kind):
        self.kind = kind
        self.ledger = open_ledger()
        self.action_space = action_space(kind)
        example = self._state_at(np.zeros(2), np.zeros(2))
        self.observation_space = space_of(shown_by_task(kind, example))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        position = self.np_random.uniform(-0.75, 0.75, 2)
        self.state = self._state_at(position, self._goal_near(position))
        self.episode = Episode(self.kind, seed, [self.state])
        self.ledger.episodes.append(self.episode)
        return shown_by_task(self.kind, self.state), self._info(success=False, toll=0.0)

    def step(self, action):
        kind = self.kind
        action = np.array(action)
        if not is_legal(self.action_space, action):
            self.ledger.illegal_actions.append(action)
        push = push_of(kind, action)
        position = np.clip(self.state.position + _PACE * push, -1, 1)
        distance = np.linalg.norm(position - self.state.goal)

        # Under "ends nearby", the walker is content sooner than the wrapper above it.
        is_content = distance <= TOLERANCE * (1.6 if kind.at_goal == "ends nearby" else 1)
        is_outside = abs(position).max() > _EDGE and not is_content
        fell = bool(is_outside and kind.at_edge == "fall")
        terminated = bool(fell or (is_content and kind.at_goal != "goes on"))
        is_out_of_time = len(self.episode) + 1 >= kind.horizon
        left_early = bool(is_outside and kind.at_edge == "truncation" and not is_out_of_time)
        truncated = left_early or is_out_of_time

        toll = kind.reward_unit * TOLL * self.np_random.uniform(0.5, 1)
        penalty = self._penalty(push, fell)
        reward = kind.reward_at(distance) - toll * kind.owes_toll(position, distance) + penalty
        changes_goal = kind.goal_changes and self.np_random.random() < 0.3
        goal = self._goal_near(position) if changes_goal else self.state.goal
        self.state = self._state_at(position, goal)

        if not self.episode.is_over:
            success = bool(distance <= TOLERANCE)
            step = Step(action, reward, penalty, toll, success, fell, terminated, left_early)
            self.episode.steps.append(step)
            self.episode.states.append(self.state)
            self.episode.is_over = terminated or truncated
        info = self._info(bool(is_content), toll)
        return shown_by_task(kind, self.state), float(reward), terminated, truncated, info

    def _penalty(self, push, fell):
        if self.kind.penalty == "effort":
            return -self.kind.reward_unit * (0.05 + 0.1 * float(push @ push))
        if self.kind.penalty == "crash" and fell:
            return -2.5 * self.kind.reward_unit
        return 0.0

    def _info(self, success, toll):
        info = {"is_success": success, "toll": toll}
        if self.kind.goals == "info":
            info["target"] = self.kind.in_task_units(self.state.goal)
        return info

    def _goal_near(self, position):
        """Goals are near, so that even an untrained policy often succeeds."""
        return position + self.np_random.uniform(-0.6, 0.6, 2)

    def _state_at(self, position, goal):
        wind = self.np_random.uniform(-1, 1, 2)
        lamp = 1 + int(3 * self.np_random.random())
        picture = None
        if self.kind.observations == "image":
            # Speckles make every pixel vary, and tell each frame from all others.
            is_lit = self.np_random.random(self.kind.image_shape) < 0.2
            picture = (self.kind.ink * is_lit).astype(np.uint8)
        return State(position, goal, wind, lamp, picture)


class GoalFunctions:
    """What a walker or a batch of them needs to be a goal task without a wrapper."""

    def __init__(self, kind, *arguments):
        super().__init__(kind, *arguments)
        if kind.at_goal == "declares its end":
            self.compute_terminated = self._is_reached

    def compute_reward(self, achieved_goal, desired_goal, info):
        distance = self._distance(achieved_goal, desired_goal)
        rewards = self.kind.reward_at(distance)
        if self.kind.toll_corner is None:
            return rewards
        owes_toll = self.kind.owes_toll(self.kind.in_own_units(achieved_goal), distance)
        if not owes_toll.any():
            return rewards
        tolls = info["toll"] if isinstance(info, dict) else np.array([one["toll"] for one in info])
        return rewards - tolls * owes_toll

    def _is_reached(self, achieved_goal, desired_goal, info):
        return self._distance(achieved_goal, desired_goal) <= TOLERANCE

    def _distance(self, achieved_goal, desired_goal):
        # her asks about thousands of single pairs at the start, and this is the quickest way.
        if achieved_goal.ndim == 1:
            return math.dist(achieved_goal.tolist(), desired_goal.tolist()) / self.kind.scale
        return np.linalg.norm(achieved_goal - desired_goal, axis=-1) / self.kind.scale


class GoalWalker(GoalFunctions, Walker):
    pass
