"""Every sampled reward and ending follows from the ledger's, by the manual's formulas."""

from dataclasses import dataclass, replace

import numpy as np

from ledger import matching
from ledger.kinds import TOLERANCE, TOLL, Kind
from ledger.matching import ACHIEVED, DESIRED, ROUNDING, same_numbers, true_states


def check_rewards(trial):
    for run in trial.runs:
        formulas = Formulas(run)
        _check_units(run, formulas.kind)
        # A step that the task never made breaks the law of steps, and has no true reward.
        samples = [pair for pair in matching.samples(run) if matching.is_true_step(*pair)]
        decided = 0
        for row, episode in samples:
            _check_goal(run, row, episode)
            try:
                _check_return(run, row, episode, formulas.n_step_return(row, episode))
                decided += 1
            except UndecidedError:
                pass
        assert decided >= len(samples) / 10, "rewards: the manual decides too few of the samples."
        _check_critics_units(run)


def _check_units(run, kind):
    scales = run.facts["scales"]
    assert np.isclose(scales["goal_reward"], kind.hit, atol=1e-3 * kind.reward_unit), (
        f"rewards: the reward at the goal is {kind.hit}, and her has {scales['goal_reward']}."
    )
    # With more than two rewards, a typical miss is a matter of measurement.
    low, high = (0.99, 1.01) if kind.has_two_rewards else (0.02, 2)
    assert low <= scales["reward"] / kind.reward_unit <= high, (
        f"rewards: a miss costs about {kind.reward_unit}, and her's unit is {scales['reward']}."
    )
    if kind.has_two_rewards:
        ratios = np.array(scales["tolerances"]) / (TOLERANCE * kind.scale)
        assert ((ratios > 0.7) & (ratios < 1.5)).all(), (
            f"rewards: her's tolerances are {ratios} times the task's."
        )


def _check_goal(run, row, episode):
    states = true_states(episode)
    if not row.is_hindsight:
        allowed = states[row.t : row.t + 1, DESIRED]
    else:
        allowed = states[row.t + 1 :, ACHIEVED]
    if _is_among(run.kind, row.state[DESIRED], allowed):
        return
    may_be_any_real_goal = row.is_hindsight and run.settings["desired_share"] > 0
    if row.is_hindsight and run.settings["goal_noise"]:
        deviation = run.settings["goal_noise"] * max(run.facts["scales"]["tolerances"])
        may_be_any_real_goal |= abs(allowed - row.state[DESIRED]).max(axis=1).min() < 6 * deviation
    assert may_be_any_real_goal, (
        f"rewards: step {row.t} was given the goal {row.state[DESIRED]}, not one of {allowed}."
    )


def _is_among(kind, goal, goals):
    return abs(goals - goal).max(axis=1).min() <= ROUNDING * kind.scale


def _check_return(run, row, episode, expected):
    origin = "logged" if episode in run.logged else "collected"
    where = f"step {row.t} of a {origin} episode of {len(episode)}"
    assert abs(row.discount - expected.discount) < 1e-5, (
        f"rewards: {where} has the discount {row.discount:.4g}, not {expected.discount:.4g}."
    )
    slack = 1e-3 * (run.facts["scales"]["reward"] + abs(row.reward))
    assert expected.lowest - slack <= row.reward <= expected.highest + slack, (
        f"rewards: {where} has the reward {row.reward:.5g}, "
        f"where the manual gives from {expected.lowest:.5g} to {expected.highest:.5g}."
    )
    next_state = true_states(episode)[expected.next_time].copy()
    next_state[DESIRED] = row.state[DESIRED]
    assert same_numbers(run.kind, row.next_state, next_state), (
        f"rewards: {where} bootstraps from {row.next_state}, and not from {next_state}."
    )


def _check_critics_units(run):
    """The critic learns (r - the reward at the goal) / the unit, for each step that r covers."""
    scales = run.facts["scales"]
    goal_value = scales["goal_reward"] / (1 - run.settings["gamma"])
    for batch in run.notes.batches:
        rows = [run.notes.sampled[int(index)] for index in batch.extras["row"]]
        rewards = np.array([row.reward for row in rows])
        discounts = np.array([row.discount for row in rows])
        expected = (rewards - (1 - discounts) * goal_value) / scales["reward"]
        assert np.allclose(batch.rewards, expected, rtol=1e-3, atol=1e-3), (
            f"rewards: the critic gets {batch.rewards}, and not {expected}."
        )
        assert np.allclose(batch.discounts, discounts), "rewards: a batch has other discounts."


class UndecidedError(Exception):
    """The answer hangs on rounding, or on something that her may not have seen yet."""


@dataclass(frozen=True)
class Return:
    """The reward is a range where the manual names no one figure, as for a dense miss."""

    lowest: float
    highest: float
    discount: float
    next_time: int


class Formulas:
    """The manual's rules for one run, over the ledger's episodes."""

    def __init__(self, run):
        self.run = run
        self.gamma = run.settings["gamma"]
        self.scales = run.facts["scales"]
        self.kind = run.kind
        if not run.has_task:  # The reward is 0 or -1, and nothing says that a goal ends an episode.
            self.kind = Kind(scale=run.kind.scale, offset=run.kind.offset)
        self.collected = [pair for pair in matching.collected(run) if pair[1] is not None]

    def n_step_return(self, row, episode):
        goal = self.kind.in_own_units(row.state[DESIRED])
        total = Return(0.0, 0.0, 1.0, row.t)
        for t in range(row.t, min(row.t + self.run.settings["n_step"], len(episode))):
            if t > row.t and self._is_cut_at(episode.states[t].position - goal):
                break
            step = self._one_step(episode, t, goal, row.cycle)
            total = Return(
                total.lowest + total.discount * step.lowest,
                total.highest + total.discount * step.highest,
                total.discount * step.discount,
                step.next_time,
            )
            if total.discount == 0:
                break
        return total

    def _one_step(self, episode, t, goal, cycle):
        step = episode.steps[t]
        position = episode.states[t + 1].position
        distance = float(np.linalg.norm(position - goal))
        if abs(distance - TOLERANCE) < ROUNDING:
            raise UndecidedError
        earned = self.kind.reward_at(distance)
        if self.kind.toll_corner is not None:
            if abs(position.min() - self.kind.toll_corner) < ROUNDING:
                raise UndecidedError
            earned -= step.toll * self.kind.owes_toll(position, distance)
        has_penalty = episode not in self.run.logged or self.run.logged_penalties_count
        if episode in self.run.kept:  # Another task has penalties of its own.
            has_penalty = self.run.kind == self.run.earlier.kind
        penalty = step.penalty if has_penalty else 0.0

        reward = self._shaped(
            earned + penalty, position - episode.states[t].position, position - goal
        )
        result = Return(reward, reward, self.gamma, t + 1)
        if self._pays_for_truncation(episode, t):
            reward -= self.run.settings["truncation_cost"] * self.scales["reward"]
            result = Return(reward, reward, self.gamma, t)

        if step.fell:
            lowest, highest = self._after_failure(penalty)
        elif distance <= TOLERANCE and self._goal_ends_episodes(earned, cycle):
            lowest, highest = self._after_goal(earned)
        elif self._rests_at_goal(earned, position - episode.states[t].position):
            lowest = highest = self._for_ever(self.kind.hit)
        else:
            return result
        return replace(result, lowest=reward + lowest, highest=reward + highest, discount=0.0)

    def _is_cut_at(self, miss):
        radius = self.run.settings["cut_at_goal"]
        return radius and self._is_within(miss, radius)

    def _rests_at_goal(self, earned, move):
        if not (self.run.settings["cut_at_goal"] and self._is_within(move, 1 / 50)):
            return False
        if self.kind.dense and self.kind.hit - earned < ROUNDING * self.kind.reward_unit:
            raise UndecidedError
        return earned >= self.kind.hit

    def _is_within(self, offset, tolerances):
        ratio = np.linalg.norm(offset * self.kind.scale / self.scales["tolerances"]) / tolerances
        if abs(ratio - 1) < 0.01:
            raise UndecidedError
        return ratio < 1

    def _shaped(self, reward, move, miss):
        """The move bonus and the near miss each lower a cost by a fraction."""
        cost = self.kind.hit - reward
        if cost <= 0:
            return reward
        if self.run.settings["move_bonus"]:
            least_moves = np.linalg.norm(move * self.kind.scale / self.scales["min_move"])
            if abs(least_moves - 1) < 0.01:
                raise UndecidedError
            cost *= 1 - self.run.settings["move_bonus"] * (least_moves > 1)
        if self.run.settings["near_miss"]:
            tolerances = np.linalg.norm(miss * self.kind.scale / self.scales["tolerances"])
            cost *= 1 - self.run.settings["near_miss"] * max(1 - tolerances / 4, 0)
        return self.kind.hit - cost

    def _pays_for_truncation(self, episode, t):
        is_left_early = episode.steps[t].left_early and episode not in self.run.logged
        if not (is_left_early and self.run.settings["truncation_cost"]):
            return False
        # Only a longer episode of the same worker proves that this was no time limit.
        longest = {}
        for stored, earlier in self.collected:
            if earlier is episode and longest.get(stored.worker, 0) > len(episode):
                return True
            longest[stored.worker] = max(longest.get(stored.worker, 0), len(earlier))
        raise UndecidedError

    def _goal_ends_episodes(self, earned, cycle):
        if self.kind.at_goal in ("goes on", "declares its end"):
            return self.kind.at_goal == "declares its end"
        # her knows of this ending once a real episode has had it, on a reward that was no higher.
        endings = [self.run.facts["endings"].get("lowest_ending_in_success", np.inf)]
        for stored, episode in self.collected:
            last = episode.steps[-1]
            if stored.cycle < cycle and last.success:
                endings.append(last.reward - last.penalty)
        margin = ROUNDING * self.kind.reward_unit
        if earned < min(endings) + (margin if self.kind.dense else -margin):
            raise UndecidedError
        return True

    def _after_goal(self, earned):
        """It stays at the goal. Under `compute_terminated`, it may earn its own reward instead."""
        lowest = earned if self.kind.at_goal == "declares its end" else self.kind.hit
        return self._for_ever(lowest), self._for_ever(self.kind.hit)

    def _after_failure(self, penalty):
        """It misses at every later step, and the task's own penalty counts towards that cost."""
        worst = best = self.kind.miss
        if not self.kind.has_two_rewards:
            farthest = 2.6 * np.sqrt(2)
            worst = self.kind.reward_at(farthest) - TOLL * self.kind.reward_unit
            best = self.kind.hit
        at_goal = self._for_ever(self.kind.hit)
        return [min(self._for_ever(miss) - penalty, at_goal) for miss in (worst, best)]

    def _for_ever(self, reward):
        return reward * self.gamma / (1 - self.gamma)
