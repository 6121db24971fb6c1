"""From a replay buffer to transitions: the steps, their hindsight goals, and their rewards.

A fraction k/(k+1) of the steps is replayed as if it had pursued another goal. The task then says
what each step would have earned, and whether it would have ended the episode. The buffer itself
is never changed.
"""

import math
from dataclasses import dataclass, field, replace
from typing import Literal, Protocol

import numpy as np
from numpy.random import Generator

from her.base.arrays import Array
from her.config.values import Settings
from her.envs.reward_oracle import RewardOracle
from her.envs.scales import Endings
from her.envs.spaces.past import Past
from her.replay.buffer import RESIDUAL, ReplayBuffer, Steps


@dataclass
class Transitions:
    """Sampled steps in the task's units, with a row for each.

    A step's value is its reward, plus its discount times the value of its next state. With
    `--n-step`, the reward is a sum, and the next state lies up to n steps ahead.
    """

    states: Array
    actions: Array
    rewards: Array
    discounts: Array  # 0 where the episode terminates
    next_states: Array
    is_hindsight: Array  # whether its goal was replaced
    is_reached: Array  # whether its own step earned the reward of the goal
    steps: Steps  # where it is stored
    extras: dict[str, Array] = field(default_factory=dict)  # plugins' arrays, for their losses
    one_step_states: Array | None = None  # where the action led, if a plugin has `needs_one_step`
    # Under a history, the steps before each of the three arrays of states:
    past: Past | None = None
    next_past: Past | None = None
    one_step_past: Past | None = None
    later_actions: Array | None = None  # the other n - 1 of the return, as (rows, n - 1, actions)

    @property
    def all_states(self) -> list[Array]:
        """Each array of states, as (rows, state size), for a change that must reach them all."""
        arrays = self.states, self.next_states, self.one_step_states
        earlier = (states for past in self.pasts for states in past.states.swapaxes(0, 1))
        return [*(states for states in arrays if states is not None), *earlier]

    @property
    def all_actions(self) -> list[Array]:
        """Each array of actions, as (rows, actions), likewise."""
        sequences = [past.actions for past in self.pasts]
        if self.later_actions is not None:
            sequences.append(self.later_actions)
        return [self.actions, *(actions for each in sequences for actions in each.swapaxes(0, 1))]

    @property
    def pasts(self) -> list[Past]:
        return [past for past in (self.past, self.next_past, self.one_step_past) if past]


class Hooks(Protocol):
    """The stages that plugins may change. Without plugins, each does what its docstring says."""

    def draw(self, buffer: ReplayBuffer, count: int, rng: Generator) -> Steps:
        """Draw stored steps uniformly."""

    def relabel(self, steps: Steps, rng: Generator) -> Array:
        """Return the goals of `future`."""

    def reshape(self, step: Transitions) -> None:
        """Leave the rewards and discounts of single steps as they are."""

    def cut_return(self, step: Transitions) -> Array:
        """Return False for each step, so that no n-step return stops early."""

    def transform(self, transitions: Transitions, rng: Generator) -> None:
        """Leave the finished transitions as they are."""


class Sampler:
    """One worker's way from its buffer to transitions."""

    def __init__(
        self,
        settings: Settings,
        buffer: ReplayBuffer,
        hooks: Hooks,
        oracle: RewardOracle,
        endings: Endings,
        *,
        keeps_one_step: bool = False,
        keeps_later_actions: bool = False,
    ) -> None:
        self.reward_range = RewardRange()  # of all that this worker has stored or sampled
        self._settings = settings
        self._buffer = buffer
        self._hooks = hooks
        self._oracle = oracle
        self._endings = endings
        self._keeps_one_step = keeps_one_step
        self._keeps_later_actions = keeps_later_actions

    def sample(self, count: int, rng: Generator) -> Transitions:
        steps = self._hooks.draw(self._buffer, count, rng)
        return self.replay(steps, rng)

    def replay(self, steps: Steps, rng: Generator, most_history: float = math.inf) -> Transitions:
        """Turn these steps into transitions. They may come from any buffer."""
        goals, is_hindsight = self.choose_goals(steps, rng)
        transitions = self.pursue(steps, goals, is_hindsight)
        ends = self.extend_to_n_steps(transitions)
        if self._keeps_one_step:
            transitions.one_step_states = _states_with(goals, steps, steps.t + 1)
        if self._keeps_later_actions:
            transitions.later_actions = steps.action_sequences(self._settings.n_step, ends)[:, 1:]
        _add_pasts(transitions, ends, int(min(self._settings.history, most_history)) - 1)
        self._hooks.transform(transitions, rng)
        return transitions

    def choose_goals(self, steps: Steps, rng: Generator) -> tuple[Array, Array]:
        """Return a goal for each step, and whether it is a hindsight goal or the step's own."""
        k = self._settings.replay_k
        is_hindsight = rng.random(len(steps)) < k / (k + 1)
        relabelled = np.flatnonzero(is_hindsight)
        goals = steps.desired_at(steps.t)
        goals[relabelled] = self._hooks.relabel(steps[relabelled], rng)
        return goals, is_hindsight

    def pursue(self, steps: Steps, goals: Array, is_hindsight: Array) -> Transitions:
        """Return the single steps, had they pursued these goals."""
        step = Transitions(
            states=_states_with(goals, steps, steps.t),
            actions=steps.buffer.actions.take(steps.rows_at(steps.t), axis=0),
            rewards=np.empty(len(steps), np.float32),
            discounts=np.empty(len(steps), np.float32),
            next_states=_states_with(goals, steps, steps.t + 1),
            is_hindsight=is_hindsight,
            is_reached=np.zeros(len(steps), bool),
            steps=steps,
        )
        self.fill_in_rewards(step)
        return step

    def fill_in_rewards(self, step: Transitions) -> None:
        """Set the rewards and discounts of single steps, in the task's own units."""
        steps = step.steps
        scales = self._oracle.task.scales
        achieved = step.next_states[:, steps.buffer.layout.achieved]
        desired = step.next_states[:, steps.buffer.layout.desired]

        earned = self._oracle.rewards(achieved, desired, steps.infos)
        self.reward_range.include(earned)
        ends_in_success = self._endings.end_in_success(earned)
        has_failed = steps.is_dead_end
        ends = has_failed | ends_in_success
        if self._oracle.terminations:
            ends |= self._oracle.terminations(achieved, desired, steps.infos).astype(bool)
        step.is_reached = ends_in_success | (earned >= scales.goal_reward)
        step.discounts[:] = np.where(ends, 0, scales.gamma)

        # What `step` gave beyond `compute_reward`, such as a crash's penalty, holds under any goal.
        residuals = steps.read(RESIDUAL) if steps.buffer.has_step_data(RESIDUAL) else 0 * earned
        step.rewards[:] = earned + residuals
        self._hooks.reshape(step)

        if ends.any():
            after_failure = self._return_after_failure(earned, residuals)
            after_goal = self._return_after_goal(earned, step.is_reached)
            after_end = np.where(has_failed, after_failure, after_goal)
            step.rewards += np.where(ends & (step.discounts == 0), after_end, 0)
        self.reward_range.include_steps(step.rewards, step.discounts, scales.gamma)

    def extend_to_n_steps(self, summed: Transitions) -> Array:
        """Add the discounted rewards of the steps that follow, for as long as the episode lasts.

        Returns the number, in its episode, of each state that a return then bootstraps from.
        """
        steps = summed.steps
        ends = steps.t + 1
        rows = np.arange(len(steps))  # those whose return still grows
        for ahead in range(1, self._settings.n_step):
            has_more = steps.t[rows] + ahead < steps.length[rows]
            rows = rows[has_more & (summed.discounts[rows] > 0)]
            if not len(rows):
                break
            following = replace(steps[rows], t=steps.t[rows] + ahead)
            goals = summed.next_states[rows, steps.buffer.layout.desired]
            later = self.pursue(following, goals, summed.is_hindsight[rows])
            kept = ~self._hooks.cut_return(later)
            rows = rows[kept]
            summed.rewards[rows] += summed.discounts[rows] * later.rewards[kept]
            summed.discounts[rows] *= later.discounts[kept]
            summed.next_states[rows] = later.next_states[kept]
            ends[rows] += 1
        return ends

    def _return_after_goal(self, earned: Array, is_reached: Array) -> Array:
        """An episode that its goal ends counts as staying there, so ending is never a loss."""
        scales = self._oracle.task.scales
        later = np.where(is_reached, np.maximum(earned, scales.goal_reward), earned)
        return np.asarray(scales.goal_is_absorbing * later * scales.gamma / (1 - scales.gamma))

    def _return_after_failure(self, earned: Array, residuals: Array) -> Array:
        """A terminal failure misses the goal at every later step, so it is never a way out."""
        scales = self._oracle.task.scales
        lowest = self._endings.lowest_going_on
        if scales.hit_and_miss:  # known even before any step has gone on
            lowest = min(lowest, scales.hit_and_miss[1])
        later = earned  # the reward of each of those steps
        if math.isfinite(lowest):
            later = np.full_like(earned, lowest) if scales.hit_and_miss else earned.clip(lowest)
        discounted_steps = scales.gamma / (1 - scales.gamma)
        # The task's own penalty counts towards the charge. Both together make the agent timid.
        charge = np.maximum(scales.goal_reward - later, 0) * discounted_steps
        value = later * discounted_steps + np.clip(-residuals, 0, charge)
        if not scales.goal_is_absorbing:
            value = value.clip(max=0)
        return np.asarray(self._settings.dead_end_cost * value)


def _states_with(goals: Array, steps: Steps, t: Array) -> Array:
    """State `t` of each step's episode, with these goals as the desired ones."""
    states = steps.states_at(t)
    states[:, steps.buffer.layout.desired] = goals
    return states


def _add_pasts(transitions: Transitions, ends: Array, n_steps: int) -> None:
    if not n_steps:
        return
    steps = transitions.steps
    transitions.past = steps.past_at(steps.t, n_steps)
    transitions.next_past = steps.past_at(ends, n_steps)
    if transitions.one_step_states is not None:
        transitions.one_step_past = steps.past_at(steps.t + 1, n_steps)


# The values of --replay-strategy. Each gives one new goal for each step.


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


STRATEGIES = {source.__name__: source for source in (future, final, episode, random, none)}


@dataclass
class RewardRange:
    """The extremes of the rewards so far, which bound the critic's targets."""

    lowest: float = 0.0
    highest: float = 0.0

    def include(self, rewards: Array) -> None:
        self.lowest = float(rewards.min(initial=self.lowest))
        self.highest = float(rewards.max(initial=self.highest))

    def include_steps(self, rewards: Array, discounts: Array, gamma: float) -> None:
        """Make room for the values that these steps could add up to, if repeated for ever."""
        usual = np.float32(gamma)
        with np.errstate(divide="ignore", invalid="ignore"):
            # Just short of it, so that rounding alone never widens the bounds.
            weights = np.where(discounts == usual, 1, 0.999999 * (1 - usual) / (1 - discounts))
            self.include(np.where(rewards == 0, 0, rewards * weights))

    def return_bounds(
        self, gamma: float, clip_return: float | Literal["seen", "none"]
    ) -> tuple[float, float]:
        """The interval that the critic's targets are clipped to, in the task's rewards."""
        if clip_return == "none":
            return -math.inf, math.inf
        if clip_return == "seen":
            return self.lowest / (1 - gamma), self.highest / (1 - gamma)
        # A number replaces the size of the bounds. A sign that no reward has had stays ruled out.
        low = -clip_return if self.lowest < 0 else 0.0
        high = clip_return if self.highest > 0 else 0.0
        return low, high
