"""Turns stored steps into transitions: new goals, and the rewards and endings that follow."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from her.base.arrays import Array
from her.envs.make import Env
from her.envs.reward_range import RewardRange
from her.envs.task import Task
from her.replay.buffer import Steps
from her.replay.strategies import Strategy


@dataclass(frozen=True)
class Transitions:
    """A state's value is its reward plus `discount` times the value of its next state."""

    states: Array
    actions: Array
    rewards: Array
    discounts: Array  # 0 where the episode terminates
    next_states: Array
    n_unreached: int = 0  # those whose own step earned less than the task's highest reward


# Changes the rewards or discounts of single relabelled steps, in place.
Shaping = Callable[[Transitions], None]


@dataclass(frozen=True)
class Relabeller:
    """Hindsight for one worker. It reads the buffer and never writes to it."""

    task: Task
    env: Env
    reward_range: RewardRange
    strategy: Strategy
    replay_k: float
    gamma: float
    n_step: int = 1
    shapings: Sequence[Shaping] = ()

    def __call__(self, steps: Steps, rng: np.random.Generator) -> Transitions:
        desired = self.task.layout.desired
        states = steps.states_at(steps.t)
        chosen = np.flatnonzero(rng.random(len(steps)) < self.replay_k / (self.replay_k + 1))
        states[chosen, desired] = self.strategy(steps[chosen], rng)

        summed = self._step(steps, steps.t, states)
        for ahead in range(1, self.n_step):
            going = np.flatnonzero((summed.discounts > 0) & (steps.t + ahead < steps.length))
            if not len(going):
                break
            later = self._step(steps[going], steps.t[going] + ahead, summed.next_states[going])
            summed.rewards[going] += summed.discounts[going] * later.rewards
            summed.discounts[going] *= later.discounts
            summed.next_states[going] = later.next_states
        return summed

    def _step(self, steps: Steps, t: Array, states: Array) -> Transitions:
        """Step `t` of each episode, had it pursued the goals in `states`."""
        rows, layout = steps.rows_at(t), self.task.layout
        goals, next_states = states[:, layout.desired], steps.states_at(t + 1)
        next_states[:, layout.desired] = goals
        infos = None if steps.buffer.infos is None else steps.buffer.infos[rows]
        pairs = (next_states[:, layout.achieved], goals, infos)
        rewards = self.task.rewards(self.env, *pairs)
        self.reward_range.include(rewards)
        ended = (
            steps.buffer.dead_ends[rows]
            | self.task.terminations(self.env, *pairs)
            | self.reward_range.ends_episode(rewards)
        )
        discounts = np.where(ended, np.float32(0), np.float32(self.gamma))
        actions = steps.buffer.actions.take(rows, axis=0)
        unreached = int(np.count_nonzero(rewards < self.reward_range.highest))
        step = Transitions(states, actions, rewards, discounts, next_states, unreached)
        for shape in self.shapings:
            shape(step)
        return step
