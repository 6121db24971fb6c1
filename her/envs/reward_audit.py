"""Compares `compute_reward` with `step` on real episodes, at the start and all through training.

What `step` pays beyond `compute_reward` is the step's *residual*. If it owes nothing to the goal,
as a penalty for a crash does, it stays with its step under any goal. If it follows the goal,
`compute_reward` is wrong, and so would every hindsight reward be.
"""

from typing import NamedTuple

import numpy as np

from her.base.arrays import Array, State
from her.base.errors import InputError
from her.envs.episodes import Episode
from her.envs.library import live_reward_hint
from her.envs.make import Env
from her.envs.task import Task

_FEWEST_STEPS_TO_JUDGE = 20
_NEARLY_ALL = 0.9
_CORRELATION_OF_A_FORMULA = 0.99
_FIX = "Make compute_reward give all of the reward that depends on the goal."


class Pairs(NamedTuple):
    """The arguments of `compute_reward`, a row each."""

    achieved: Array
    desired: Array
    infos: Array

    @classmethod
    def of(cls, episodes: list[Episode], task: Task) -> "Pairs":
        """Each step, with the goal that the agent saw before it."""
        return cls(
            np.concatenate([one.states[1:, task.layout.achieved] for one in episodes]),
            np.concatenate([one.states[:-1, task.layout.desired] for one in episodes]),
            np.concatenate([one.infos for one in episodes]),
        )


class RewardFacts(NamedTuple):
    """What the start-up check found out about the rewards."""

    size: float  # the largest that it saw, by which differences count as rounding
    witnesses: Pairs  # a goal that is reached and one that is far, whose rewards must never change
    answers: Array
    evidence: State | None = None
    signature: State = {}  # noqa: RUF012
    has_residuals: bool = False
    is_proven: bool = False  # the same steps under another goal had the same residuals


class RewardAudit:
    def __init__(self, task: Task) -> None:
        assert task.reward_facts
        self._task, self._facts = task, task.reward_facts
        # For failing and for succeeding steps: how many, how many with a residual, its extremes.
        self._by_success = np.array([[0, 0, np.inf, -np.inf]] * 2)
        # The sums of products of 1, the residual, and three things that depend on the goal.
        self._products = np.zeros((5, 5))
        if self._facts.evidence:
            self.load_state_dict(self._facts.evidence)

    @property
    def has_residuals(self) -> bool:
        return bool(self._by_success[:, 1].any())

    def residuals(self, env: Env, episode: Episode) -> Array:
        """Takes the environment as the episode left it. Raises if hindsight would be wrong."""
        task, layout, states = self._task, self._task.layout, episode.states
        self.require_same_answers(env)
        achieved, desired = states[1:, layout.achieved], states[:-1, layout.desired]
        given = task.rewards(env, achieved, desired, episode.infos)
        residuals = episode.rewards - given
        if (states[1:, layout.desired] != desired).any():
            # Tasks differ in whether a step is judged by the old goal or the new one.
            by_new = task.rewards(env, achieved, states[1:, layout.desired], episode.infos)
            residuals[self.agree(episode.rewards, by_new)] = 0
        residuals[self.agree(episode.rewards, episode.rewards - residuals)] = 0
        self._add_evidence(episode, residuals)
        if self.has_residuals:
            self._judge_evidence()
        residuals[self.misjudged(episode, given)] = 0
        return residuals

    def misjudged(self, episode: Episode, given: Array) -> Array:
        """The steps that noise in an observed goal puts on the wrong side of a threshold."""
        hit, miss = self._facts.answers
        right, wrong = np.where(episode.successes, [[hit], [miss]], [[miss], [hit]])
        return np.asarray(
            (hit != miss) & self.agree(episode.rewards, right) & self.agree(given, wrong)
        )

    def agree(self, left: Array, right: Array) -> Array:
        return np.isclose(left, right, rtol=1e-4, atol=1e-5 * self._facts.size)

    def require_same_answers(self, env: Env) -> None:
        answers, first = self._task.rewards(env, *self._facts.witnesses), self._facts.answers
        if len(changed := np.flatnonzero(~self.agree(answers, first))):
            raise InputError(
                f"{self._task.name}'s compute_reward gave {first[changed[0]]:g} for a pair of "
                f"goals, and now gives {answers[changed[0]]:g} for the same. It reads the live "
                "simulator, or remembers earlier steps, so hindsight rewards would be wrong. "
                + (
                    live_reward_hint(env)
                    or "Let it read only its arguments; `info` can carry more."
                )
            )

    def state_dict(self) -> State:
        return {"by_success": self._by_success, "products": self._products}

    def load_state_dict(self, state: State) -> None:
        self._by_success, self._products = state["by_success"].copy(), state["products"].copy()

    def _add_evidence(self, episode: Episode, residuals: Array) -> None:
        for row, own in zip(self._by_success, (~episode.successes, episode.successes), strict=True):
            seen = residuals[own]
            row[:2] += len(seen), np.count_nonzero(seen)
            row[2:] = seen.min(initial=row[2]), seen.max(initial=row[3])
        layout, states = self._task.layout, episode.states
        distances = np.linalg.norm(states[:, layout.achieved] - states[:, layout.desired], axis=1)
        of_the_goal = episode.rewards - residuals, distances[1:], np.diff(distances)
        columns = np.array([np.ones(len(episode)), residuals, *of_the_goal])
        self._products += columns @ columns.T

    def _judge_evidence(self) -> None:
        (counts, paid, lowest, highest), name = self._by_success.T, self._task.name
        if self._facts.is_proven or counts.sum() < _FEWEST_STEPS_TO_JUDGE:
            return
        if counts.min() >= _FEWEST_STEPS_TO_JUDGE:
            shares, are_apart = paid / counts, ~self.agree(lowest.max(), highest.min())
            is_either_or = shares.max() >= _NEARLY_ALL and shares.min() <= 1 - _NEARLY_ALL
            is_a_bonus = (
                paid[1] >= _FEWEST_STEPS_TO_JUDGE and not paid[0] and counts[0] >= counts[1] / 2
            )
            is_a_bonus &= not self.agree(highest[1], -np.diff(self._facts.answers)[0])
            if is_either_or or is_a_bonus or (lowest.max() > highest.min() and are_apart):
                raise InputError(
                    f"{name}'s step pays {lowest[1]:g} to {highest[1]:g} beyond its compute_reward "
                    f"where it succeeds, and {lowest[0]:g} to {highest[0]:g} elsewhere, so "
                    f"hindsight rewards would be wrong. {_FIX}"
                )
        means = self._products[0] / self._products[0, 0]
        covariances = self._products / self._products[0, 0] - np.outer(means, means)
        variances = covariances.diagonal()
        varies = variances > 1e-6 * means**2
        causes = ("that reward itself", "the distance to the goal", "the progress to the goal")
        for at, cause in enumerate(causes, start=2):
            explained = covariances[1, at] ** 2 / _CORRELATION_OF_A_FORMULA**2
            if varies[1] and varies[at] and explained > variances[1] * variances[at]:
                raise InputError(
                    f"What {name}'s step pays beyond its compute_reward follows {cause}, so "
                    f"hindsight rewards would be wrong. {_FIX}"
                )
