"""The additions for where an episode or a return is cut short."""

from dataclasses import replace

import numpy as np

from her.base.arrays import Array
from her.config.settings import Config
from her.envs.episodes import Episode
from her.envs.task import Task
from her.plugins.built_in.addition import Addition, Profile
from her.plugins.built_in.patience import WAS_CUT
from her.replay.sampling import Transitions

_TRUNCATED_EARLY = "truncated early"  # names the per-step data that marks such a step
_MOVE_AT_REST = 1 / 50  # in tolerances, and in one step


class TruncationCost(Addition):
    """Keeps the agent from where a task truncates its episodes, as when it goes out of bounds.

    The state after such a step is never acted from, so its value stays a guess, and often a high
    one. The step is replayed as if it had met a wall: it gets nowhere, and costs more.
    """

    flag = "truncation_cost"
    longest = 0  # a truncation before this step is no time limit

    @classmethod
    def fitted(cls, config: Config, task: Task) -> Config:
        """Where a log ends says nothing of the task."""
        return replace(config, truncation_cost=0.0) if config.dataset else config

    def store(self, episode: Episode, rng: np.random.Generator) -> dict[str, Array]:
        if episode.was_kept:  # its length says nothing of this task's time limit
            return {}
        self.longest = max(self.longest, len(episode))
        was_cut = episode.infos is not None and WAS_CUT in episode.infos[-1]
        has_own_end = episode.terminated or episode.successes[-1] or len(episode) == self.longest
        if has_own_end or was_cut or episode.was_interrupted:
            return {}
        return {_TRUNCATED_EARLY: np.arange(len(episode)) == len(episode) - 1}

    def reshape(self, step: Transitions) -> None:
        if step.steps.buffer.has_step_data(_TRUNCATED_EARLY):
            is_early = step.steps.read(_TRUNCATED_EARLY) > 0
            step.next_states[is_early] = step.states[is_early]
            step.rewards[is_early] -= self.run.config.truncation_cost * self.run.scales.reward


class CutAtGoal(Addition):
    """Keeps a return from being charged for what its episode did after reaching the goal.

    A logged episode passes through a hindsight goal and moves on, where the policy would stay. The
    return still bootstraps there, so a goal that is hard to hold keeps its lower value.
    """

    flag = "cut_at_goal"
    needs_tolerance = True

    @classmethod
    def derive(cls, profile: Profile) -> float:
        return 1.0 if profile.stitches_logs and profile.task.scales.tolerances else 0.0

    def cut_return(self, step: Transitions) -> Array:
        achieved = step.states[:, self.run.layout.achieved]
        desired = step.states[:, self.run.layout.desired]
        misses = self.run.scales.tolerances_apart(achieved, desired)
        return np.asarray(misses <= self.run.config.cut_at_goal)

    def reshape(self, step: Transitions) -> None:
        """What has come to rest at its goal is worth the goal's value, with no estimate."""
        scales = self.run.scales
        achieved = self.run.layout.achieved
        moves = scales.tolerances_apart(step.states[:, achieved], step.next_states[:, achieved])
        rests = step.is_reached & (moves < _MOVE_AT_REST)
        step.rewards[rests] += step.discounts[rests] * scales.goal_value
        step.discounts[rests] = 0
