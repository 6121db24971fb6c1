"""Refuses a reward under which hindsight is provably wrong."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import gymnasium
import numpy as np

from her.base.arrays import Array
from her.base.errors import InputError
from her.envs.building.make import Env
from her.envs.checks.rollouts import Careful, random_episode
from her.envs.episodes import Episode
from her.envs.goal_functions import Pairs, agree
from her.envs.judge import Judge
from her.envs.spaces.reading import layout_of
from her.envs.task import Task

_FEWEST_EPISODES, _FEWEST_STEPS = 6, 200
_POINTS_IN_AN_OCTAVE = 4
_FRACTIONS_OF_THE_WAY = np.logspace(-16, 0, 16 * _POINTS_IN_AN_OCTAVE + 1, base=2)


def check_rewards(task: Task, env: Env) -> tuple[Judge, list[Episode]]:
    """Returns a judge that is ready, and the random episodes."""
    judge, episodes = Judge(task, env), [random_episode(task, Careful(env, task), 0)]
    has_changed = watch_answers(judge, episodes[0])
    reads_live_state = False
    while len(episodes) < _FEWEST_EPISODES or sum(map(len, episodes)) < _FEWEST_STEPS:
        episodes.append(random_episode(task, env, len(episodes)))
        reads_live_state |= has_changed()
    pairs = Pairs.of(episodes, task.layout)
    _refuse_an_ignored_goal(judge, pairs)
    if reads_live_state:
        refuse_live_state(task, env, has_changed)
    _refuse_swapped_goals(judge, pairs, np.concatenate([one.rewards for one in episodes]))
    _refuse_converted_goals(judge, env)
    _refuse_converted_rewards(judge, env, pairs)
    return judge, episodes


def watch_answers(judge: Judge, first_episode: Episode) -> Callable[[], bool]:
    """A function that tells whether the reward of the same pairs of goals is another by now."""
    pairs = Pairs.of([first_episode], judge.task.layout)
    judge.examine(pairs)
    question = pairs.in_hindsight().take(slice(None, None, 5))
    answers = judge.rewards(*question)
    return lambda: not agree(judge.rewards(*question), answers, abs(answers).max()).all()


def refuse_live_state(task: Task, env: Env, has_changed: Callable[[], bool]) -> None:
    """A reward may change over time, as in a curriculum. It may not return with the simulator."""
    random_episode(task, env, 0)
    if not has_changed():
        raise InputError(
            f"{task.name}'s compute_reward gives the same pair of goals one reward or another, "
            "depending on the last episode. It reads the live simulator, so hindsight rewards "
            "would be wrong. Let it read only its arguments; `info` can carry more."
        )


def rewards_on_the_way(judge: Judge, pairs: Pairs) -> tuple[Array, Array]:
    """For each pair, goals ever further from the achieved one towards the desired one, and their
    rewards. The shapes are (pairs, points, goal size) and (pairs, points)."""
    offsets = _FRACTIONS_OF_THE_WAY[:, None] * (pairs.desired - pairs.achieved)[:, None]
    goals = pairs.achieved[:, None] + offsets
    rows = np.repeat(np.arange(len(goals)), goals.shape[1])
    rewards = judge.rewards(*pairs.take(rows, np.concatenate(goals)))
    return offsets, rewards.reshape(goals.shape[:2])


def _refuse_an_ignored_goal(judge: Judge, real: Pairs) -> None:
    achieved, desired, infos = real
    far = achieved + 1000 * (desired - achieved + np.ptp(achieved, axis=0))
    ignored = {"desired": True, "achieved": True}
    assert infos is not None
    # A reward may also ask for what random actions never bring about, such as a grasp.
    for fill in (None, 0, 1) if judge.reads_info else (None,):
        filled = infos if fill is None else np.array([_filled(info, fill) for info in infos])
        for one, other in ((achieved, desired), (desired, achieved), (achieved, far)):
            with suppress(Exception), np.errstate(all="ignore"):  # it may reject what is made up
                reached = judge.rewards(one, one, filled)
                ignored["desired"] &= np.array_equal(reached, judge.rewards(one, other, filled))
                ignored["achieved"] &= np.array_equal(reached, judge.rewards(other, one, filled))
    for name in filter(ignored.get, ignored):
        raise InputError(
            f"{judge.task.name}'s compute_reward ignores the {name} goal that it is given: the "
            "reward is the same whether or not that is reached, so hindsight would teach nothing. "
            "Let it compare its two arguments, and not what the task or its `info` holds."
        )


def _filled(info: Any, number: int) -> Any:
    if isinstance(info, dict):
        return {key: _filled(value, number) for key, value in info.items()}
    is_numeric = isinstance(info, int | float | np.generic | np.ndarray)
    return np.full_like(info, number)[()] if is_numeric else info


def _refuse_swapped_goals(judge: Judge, real: Pairs, given_by_step: Array) -> None:
    right, swapped = (
        agree(judge.rewards(*goals, real.infos), given_by_step, abs(given_by_step).max()).all()
        for goals in ((real.achieved, real.desired), (real.desired, real.achieved))
    )
    if swapped and not right and np.ptp(given_by_step):
        raise InputError(
            f"{judge.task.name}'s compute_reward agrees with its step only with the two goals "
            "swapped. The order is (achieved, desired, info)."
        )


def _refuse_converted_rewards(judge: Judge, env: Any, real: Pairs) -> None:
    rewards = np.unique(judge.rewards(*real.in_hindsight()))[[0, -1]]
    while isinstance(env, gymnasium.Wrapper) and not hasattr(env, "compute_reward"):
        if isinstance(env, gymnasium.RewardWrapper):
            added, again = (np.array([env.reward(x) - x for x in rewards]) for _ in range(2))
            if np.array_equal(added, again) and np.ptp(added) > np.ptp(rewards) / 100:
                raise InputError(
                    f"{type(env).__name__} rescales the rewards of {judge.task.name}, but not "
                    "those of compute_reward, so hindsight rewards would be wrong. Give it a "
                    "compute_reward, or drop it: her measures the unit of the rewards itself."
                )
        env = env.env


class _Recorder(gymnasium.ObservationWrapper[Any, Any, Any]):
    def observation(self, observation: Any) -> Any:
        self.state = layout_of(self.env, "", keys=()).state_of(observation)
        return observation


def _refuse_converted_goals(judge: Judge, env: Any) -> None:
    """A wrapper may convert the goals, and leave them to a `compute_reward` from beneath it."""
    task, above, owner = judge.task, None, env
    while isinstance(owner, gymnasium.Wrapper) and not hasattr(owner, "compute_reward"):
        above, owner = owner, owner.env
    try:
        inner = replace(task, layout=layout_of(owner, task.name, keys=()))
    except InputError:
        return  # the wrappers are what makes it a goal task
    if above is None:
        return
    above.env = recorder = _Recorder(owner)
    try:
        step = Pairs.of([random_episode(task, env, 0, longest=1)], task.layout)
    finally:
        above.env = owner
    state, layout = recorder.state[None], inner.layout
    same_step = Pairs(state[:, layout.achieved], state[:, layout.desired], step.infos)
    (beneath := Judge(inner, owner)).examine(same_step)
    converted, original = (
        rewards_on_the_way(judge, step)[1],
        rewards_on_the_way(beneath, same_step)[1],
    )
    # Other units move the whole curve of reward against distance. Sensor noise only bends it.
    differs = abs(converted - original) > np.ptp([converted, original]) / 4
    if np.ptp(original) and differs.sum() >= _POINTS_IN_AN_OCTAVE:
        raise InputError(
            f"A wrapper of {task.name} changes the goals, but compute_reward comes from beneath it "
            "and reads them in the old units, so hindsight rewards would be wrong. Give the "
            "wrapper a compute_reward that converts them back."
        )
