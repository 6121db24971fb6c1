"""Hindsight: replay a stored step as if it had pursued another goal.

A fraction k/(k+1) of the steps gets a new goal. The task then says what each step would have
earned, and whether it would have ended the episode. The buffer itself is never changed.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from her.base.arrays import Array
from her.replay.buffer import Steps
from her.replay.strategies import Strategy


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

    @property
    def all_states(self) -> list[Array]:
        """Each array of states, for a change that must reach them all."""
        arrays = self.states, self.next_states, self.one_step_states
        return [one for one in arrays if one is not None]


@dataclass(frozen=True)
class Relabeller:
    strategy: Strategy
    fill_in_rewards: Callable[[Transitions], None]
    replay_k: float
    n_step: int = 1
    cut_return: Callable[[Transitions], Array] | None = None
    keeps_one_step: bool = False

    def __call__(self, steps: Steps, rng: np.random.Generator) -> Transitions:
        states = steps.states_at(steps.t)
        is_hindsight = rng.random(len(steps)) < self.replay_k / (self.replay_k + 1)
        chosen = np.flatnonzero(is_hindsight)
        states[chosen, steps.buffer.layout.desired] = self.strategy(steps[chosen], rng)
        transitions = self._pursuing(steps, states, is_hindsight)
        self._extend_to_n_steps(transitions)
        if self.keeps_one_step:
            transitions.one_step_states = _states_after(steps, transitions.states)
        return transitions

    def _pursuing(self, steps: Steps, states: Array, is_hindsight: Array) -> Transitions:
        """The steps, had they pursued the goals in `states`."""
        transitions = Transitions(
            states=states,
            actions=steps.buffer.actions.take(steps.rows_at(steps.t), axis=0),
            rewards=np.empty(len(steps), np.float32),
            discounts=np.empty(len(steps), np.float32),
            next_states=_states_after(steps, states),
            is_hindsight=is_hindsight,
            is_reached=np.zeros(len(steps), bool),
            steps=steps,
        )
        self.fill_in_rewards(transitions)
        return transitions

    def _extend_to_n_steps(self, summed: Transitions) -> None:
        """Add the discounted rewards of the steps that follow, for as long as the episode lasts."""
        steps, going = summed.steps, np.arange(len(summed.steps))
        for ahead in range(1, self.n_step):
            has_more = steps.t[going] + ahead < steps.length[going]
            if not len(going := going[has_more & (summed.discounts[going] > 0)]):
                return
            following = replace(steps[going], t=steps.t[going] + ahead)
            later = self._pursuing(following, summed.next_states[going], summed.is_hindsight[going])
            kept = ~self.cut_return(later) if self.cut_return else slice(None)
            going = going[kept]
            summed.rewards[going] += summed.discounts[going] * later.rewards[kept]
            summed.discounts[going] *= later.discounts[kept]
            summed.next_states[going] = later.next_states[kept]


def _states_after(steps: Steps, states: Array) -> Array:
    """The states that the steps led to, with the goals in `states`."""
    desired, after = steps.buffer.layout.desired, steps.states_at(steps.t + 1)
    after[:, desired] = states[:, desired]
    return after
