"""Refuses a reward under which hindsight is provably wrong."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from her.base.arrays import Array
from her.base.errors import InputError
from her.envs.building.make import Env
from her.envs.checks.rollouts import LONGEST_RANDOM_EPISODE, Careful, random_episode
from her.envs.checks.wrappers import (
    blaming_reshaped_goals,
    refuse_converted_goals,
    refuse_converted_rewards,
    refuse_running_statistics,
)
from her.envs.episodes import Episode
from her.envs.reward_oracle import Pairs, RewardOracle, agree
from her.envs.task import Task

_FEWEST_EPISODES = 6
_FEWEST_STEPS = 200


def check_rewards(task: Task, env: Env) -> tuple[RewardOracle, list[Episode]]:
    """Check the rewards on random episodes, and return a ready oracle and the episodes."""
    refuse_running_statistics(task, env)
    oracle = RewardOracle(task, env)
    episodes = [random_episode(task, Careful(env, task), 0)]
    with blaming_reshaped_goals(task, env):
        has_changed = watch_answers(oracle, episodes[0])
    reads_live_state = False
    while len(episodes) < _FEWEST_EPISODES or sum(map(len, episodes)) < _FEWEST_STEPS:
        episodes.append(random_episode(task, env, len(episodes)))
        reads_live_state |= has_changed()
    pairs = Pairs.of(episodes, task.layout)
    refuse_an_ignored_goal(oracle, pairs)
    if reads_live_state:
        refuse_live_state(task, env, has_changed)
    _refuse_swapped_goals(oracle, pairs, np.concatenate([episode.rewards for episode in episodes]))
    refuse_converted_goals(oracle, env)
    refuse_converted_rewards(oracle, env, pairs)
    return oracle, episodes


def most_random_steps(task: Task) -> int:
    """A bound on the steps of `check_rewards`."""
    longest = min(task.horizon, LONGEST_RANDOM_EPISODE)
    return max(_FEWEST_EPISODES * longest, _FEWEST_STEPS - 1 + longest) + longest + 1


def watch_answers(oracle: RewardOracle, first_episode: Episode) -> Callable[[], bool]:
    """A function that tells whether the reward of the same pairs of goals is another by now."""
    pairs = Pairs.of([first_episode], oracle.task.layout)
    oracle.examine(pairs)
    question = pairs.in_hindsight().take(slice(None, None, 5))
    answers = oracle.rewards(*question)
    return lambda: not agree(oracle.rewards(*question), answers, abs(answers).max()).all()


def refuse_live_state(task: Task, env: Env, has_changed: Callable[[], bool]) -> None:
    """A reward may change over time, as in a curriculum. It may not return with the simulator."""
    random_episode(task, env, 0)
    if not has_changed():
        raise InputError(
            f"{task.name}'s compute_reward gives the same pair of goals one reward or another, "
            "depending on the last episode. It reads the live simulator, so hindsight rewards "
            "would be wrong. Let it read only its arguments; `info` can carry more."
        )


def refuse_an_ignored_goal(oracle: RewardOracle, real: Pairs) -> None:
    achieved, desired, infos = real
    far = achieved + 1000 * (desired - achieved + np.ptp(achieved, axis=0) + 1)
    is_same: dict[str, list[bool]] = {"desired": [], "achieved": []}  # in each trial that ran
    # A reward may also ask for what random actions never bring about, such as a grasp.
    made_up = []
    if oracle.reads_info and infos is not None:
        made_up = [np.array([_filled(info, fill) for info in infos]) for fill in (0, 1)]
    for filled in (infos, *made_up):
        for goals, others in ((achieved, desired), (desired, achieved), (achieved, far)):
            with suppress(Exception), np.errstate(all="ignore"):  # it may reject what is made up
                reached = oracle.rewards(goals, goals, filled)
                for name, left, right in (("desired", goals, others), ("achieved", others, goals)):
                    missed = oracle.rewards(left, right, filled)
                    is_same[name].append(np.array_equal(reached, missed))
    for name in (name for name, trials in is_same.items() if trials and all(trials)):
        raise InputError(
            f"{oracle.task.name}'s compute_reward ignores the {name} goal that it is given: the "
            "reward is the same whether or not that is reached, so hindsight would teach nothing. "
            "Let it compare its two arguments, and not what the task or its `info` holds."
        )


def _filled(info: Any, number: int) -> Any:
    if isinstance(info, dict):
        return {key: _filled(value, number) for key, value in info.items()}
    is_numeric = isinstance(info, int | float | np.generic | np.ndarray)
    return np.full_like(info, number)[()] if is_numeric else info


def _refuse_swapped_goals(oracle: RewardOracle, real: Pairs, given_by_step: Array) -> None:
    right, swapped = (
        agree(oracle.rewards(*goals, real.infos), given_by_step, abs(given_by_step).max()).all()
        for goals in ((real.achieved, real.desired), (real.desired, real.achieved))
    )
    if swapped and not right and np.ptp(given_by_step):
        raise InputError(
            f"{oracle.task.name}'s compute_reward agrees with its step only with the two goals "
            "swapped. The order is (achieved, desired, info)."
        )
