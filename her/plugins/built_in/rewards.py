"""The additions that change what a sampled step earns."""

import numpy as np

from her.base.arrays import Array
from her.base.errors import InputError
from her.config.settings import Config
from her.envs.task import Task
from her.plugins.built_in.addition import Addition, Profile
from her.plugins.views import RunView
from her.replay.sampling import Transitions

_NEAR_MISS_RADIUS = 4  # in tolerances: so near, the straight way to the goal is likely to be open


class DistanceReward(Addition):
    """In place of the task's reward, a miss costs up to one reward unit, at the radius."""

    flag = "reward_radius"

    @classmethod
    def fitted(cls, config: Config, task: Task) -> Config:
        if cls.is_on(config) and task.layout.has_goal_image:
            raise InputError(
                "--reward-radius needs a distance, and goal images have none. Drop it."
            )
        return config

    def reshape(self, step: Transitions) -> None:
        layout = self.run.layout
        offsets = step.next_states[:, layout.desired] - step.next_states[:, layout.achieved]
        misses = np.linalg.norm(offsets, axis=1)
        costs = np.minimum(misses / self.run.config.reward_radius, 1)
        step.rewards = _reward_at_goal(self.run) - self.run.scales.reward * costs


class MoveBonus(Addition):
    """Makes a step cost less if it moved the achieved goal, so that the agent learns to move it.

    Hindsight teaches nothing until that goal moves. This bonus holds for every goal, so each
    chance contact teaches where to find the next.
    """

    flag = "move_bonus"

    @classmethod
    def derive(cls, profile: Profile) -> float:
        return 0.5 if profile.has_object else 0.0

    def reshape(self, step: Transitions) -> None:
        achieved = self.run.layout.achieved
        moved = self.run.scales.has_moved(step.states[:, achieved], step.next_states[:, achieved])
        _lower_costs(step, self.run.config.move_bonus * moved, self.run)


class NearMiss(Addition):
    """Makes a miss cost less the nearer it is, so that a rough skill leads to a fine one."""

    flag = "near_miss"
    needs_tolerance = True

    @classmethod
    def derive(cls, profile: Profile) -> float:
        scales = profile.task.scales
        return 0.7 if scales.hit_and_miss and scales.tolerances else 0.0

    def reshape(self, step: Transitions) -> None:
        achieved = step.next_states[:, self.run.layout.achieved]
        desired = step.next_states[:, self.run.layout.desired]
        misses = self.run.scales.tolerances_apart(achieved, desired)
        nearness = np.maximum(1 - misses / _NEAR_MISS_RADIUS, 0)
        _lower_costs(step, self.run.config.near_miss * nearness, self.run)


def _lower_costs(step: Transitions, fractions: Array, run: RunView) -> None:
    """Only costs shrink. A positive bonus could make wandering earn more than finishing."""
    at_goal = _reward_at_goal(run)
    rows = (fractions > 0) & (step.rewards < at_goal)
    kept = (1 - fractions[rows]).astype(step.rewards.dtype)
    step.rewards[rows] = at_goal + (step.rewards[rows] - at_goal) * kept


def _reward_at_goal(run: RunView) -> float:
    return (1 - run.config.gamma) * run.scales.goal_value
