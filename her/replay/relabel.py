"""Hindsight: replay a stored step as if it had pursued another goal.

A share of k/(k+1) of the steps gets a new goal. The task then says what each step would have
earned, and whether it would have ended the episode. The buffer itself is never changed.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from her.base.arrays import Array
from her.envs.reward_range import RewardRange
from her.replay.buffer import RESIDUAL, Steps
from her.replay.strategies import Strategy

# From achieved goals, desired goals and the steps' infos, to rewards and terminations.
Judge = Callable[[Array, Array, Array | None], tuple[Array, Array]]


@dataclass
class Transitions:
    """A row for each step. Its value is its reward plus `discount` times the next state's value."""

    states: Array
    actions: Array
    rewards: Array
    discounts: Array  # 0 where the episode terminates
    next_states: Array
    is_hindsight: Array  # whether its goal was replaced
    is_reached: Array  # whether its own step earned the task's highest reward
    steps: Steps  # where it is stored
    extras: dict[str, Array] = field(default_factory=dict)  # plugins' arrays, for their losses


@dataclass(frozen=True)
class Relabeller:
    judge: Judge
    reward_range: RewardRange
    strategy: Strategy
    replay_k: float
    gamma: float
    n_step: int = 1
    reshape: Callable[[Transitions], None] | None = None
    cut_return: Callable[[Transitions], Array] | None = None

    def __call__(self, steps: Steps, rng: np.random.Generator) -> Transitions:
        states = steps.states_at(steps.t)
        is_hindsight = rng.random(len(steps)) < self.replay_k / (self.replay_k + 1)
        chosen = np.flatnonzero(is_hindsight)
        states[chosen, steps.buffer.layout.desired] = self.strategy(steps[chosen], rng)
        transitions = self._judged(steps, states, is_hindsight)
        self._extend_to_n_steps(transitions)
        return transitions

    def _judged(self, steps: Steps, states: Array, is_hindsight: Array) -> Transitions:
        """The steps, had they pursued the goals in `states`."""
        buffer, layout, rows = steps.buffer, steps.buffer.layout, steps.rows_at(steps.t)
        goals, next_states = states[:, layout.desired], steps.states_at(steps.t + 1)
        next_states[:, layout.desired] = goals
        infos = None if buffer.infos is None else buffer.infos[rows]
        rewards, terminated = self.judge(next_states[:, layout.achieved], goals, infos)
        self.reward_range.include(rewards)
        ended = terminated | buffer.dead_ends[rows] | self.reward_range.ends_episode(rewards)
        judged = Transitions(
            states=states,
            actions=buffer.actions.take(rows, axis=0),
            rewards=rewards,
            discounts=np.where(ended, np.float32(0), np.float32(self.gamma)),
            next_states=next_states,
            is_hindsight=is_hindsight,
            is_reached=rewards >= self.reward_range.highest,
            steps=steps,
        )
        if has_residuals := buffer.has_note(RESIDUAL):
            judged.rewards += steps.read(RESIDUAL)  # a penalty for a crash, say, holds for any goal
        if self.reshape:
            self.reshape(judged)
        if self.reshape or has_residuals:
            self.reward_range.include_reshaped(judged.rewards, judged.discounts, self.gamma)
        return judged

    def _extend_to_n_steps(self, summed: Transitions) -> None:
        """Add the discounted rewards of the steps that follow, for as long as the episode lasts."""
        steps, going = summed.steps, np.arange(len(summed.steps))
        for ahead in range(1, self.n_step):
            has_more = steps.t[going] + ahead < steps.length[going]
            if not len(going := going[has_more & (summed.discounts[going] > 0)]):
                return
            following = replace(steps[going], t=steps.t[going] + ahead)
            later = self._judged(following, summed.next_states[going], summed.is_hindsight[going])
            kept = ~self.cut_return(later) if self.cut_return else slice(None)
            going = going[kept]
            summed.rewards[going] += summed.discounts[going] * later.rewards[kept]
            summed.discounts[going] *= later.discounts[kept]
            summed.next_states[going] = later.next_states[kept]
