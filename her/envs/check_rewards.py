"""The part of the start-up check that seeks, on purpose, the ways in which hindsight goes wrong."""

import dataclasses
import zlib
from contextlib import suppress
from typing import Any

import gymnasium
import numpy as np

from her.base.arrays import Array, State
from her.base.errors import InputError
from her.envs.chosen_goals import ChosenGoals
from her.envs.episodes import Episode
from her.envs.make import Env
from her.envs.probing import play, purposeful_episodes
from her.envs.reward_audit import Pairs, RewardAudit, RewardFacts
from her.envs.spaces import layout_of
from her.envs.task import Task

MOST_VALUES_OF_A_SPARSE_REWARD = 16
_SHARES_OF_THE_WAY = 2.0 ** np.linspace(-16, 0, 129)
_STEPS_UNDER_ANOTHER_GOAL = 30


def check_rewards(
    task: Task, env: Env, episodes: list[Episode], *, probe: bool
) -> tuple[Task, list[Episode]]:
    """The task with its `reward_facts`, and the further episodes that were played."""
    task = dataclasses.replace(task, reward_facts=(facts := _first_facts(task, env, episodes)))
    audit, further = RewardAudit(task), []
    _refuse_swapped_goals(task, env, episodes, audit)
    if probe:
        _refuse_changed_goals(task, env, episodes[0], audit)
        for episode in purposeful_episodes(task, env, episodes):
            audit.require_same_answers(env)
            further.append(episode)
        if other := _under_another_goal(task, env, episodes[0], audit):
            further.append(other)
            facts = facts._replace(is_proven=True)
    audit = RewardAudit(dataclasses.replace(task, reward_facts=facts))
    for episode in episodes + further:
        audit.residuals(env, episode)
    facts = facts._replace(
        evidence=audit.state_dict(),
        has_residuals=audit.has_residuals,
        signature=_signature(task, env, episodes + further),
    )
    return dataclasses.replace(task, reward_facts=facts), further


def rewards_along(task: Task, env: Env, achieved: Array, desired: Array, info: Any) -> Array:
    """For goals ever further along the way from the achieved goal to the desired one."""
    goals = achieved + _SHARES_OF_THE_WAY[:, None] * (desired - achieved)
    return task.rewards(env, np.tile(achieved, (len(goals), 1)), goals, np.full(len(goals), info))


def _signature(task: Task, env: Env, episodes: list[Episode]) -> State:
    """By which a resumed run can tell that the rewards have changed."""
    assert task.reward_facts
    achieved, desired, info = (one[1] for one in task.reward_facts.witnesses)
    env.reset(seed=0)
    return {
        "steps": zlib.crc32(np.concatenate([episode.states for episode in episodes]).tobytes()),
        "paid": float(sum(np.abs(episode.rewards).sum() for episode in episodes)),
        "line": [achieved.tolist(), desired.tolist()],
        "rewards": [float(f"{x:.5g}") for x in rewards_along(task, env, achieved, desired, info)],
    }


def _first_facts(task: Task, env: Env, episodes: list[Episode]) -> RewardFacts:
    achieved, desired, infos = Pairs.of(episodes, task)
    goals = (achieved, desired, achieved[::-1], desired[::-1])
    by_goal = np.array([task.rewards(env, achieved, one, infos) for one in goals])
    if not all(episode.successes.all() for episode in episodes):
        _refuse_an_ignored_goal(task, env, Pairs(achieved, desired, infos))
    if task.success_key is None and len(np.unique(by_goal)) > MOST_VALUES_OF_A_SPARSE_REWARD:
        raise InputError(
            f"{task.name} reports no success, and its reward is dense, so it cannot tell either: "
            "step's info needs 'is_success' or 'success'."
        )
    far = int(np.linalg.norm(achieved - desired, axis=1).argmax())
    witnesses = Pairs(
        achieved[[far, far]], np.array([achieved[far], desired[far]]), infos[[far, far]]
    )
    size = float(np.abs(by_goal).max())
    return RewardFacts(size, witnesses, task.rewards(env, *witnesses))


def _refuse_an_ignored_goal(task: Task, env: Env, real: Pairs) -> None:
    achieved, desired, infos = real
    ignored = {"desired": True, "achieved": True}
    # A reward may also ask for what random play never brings about, such as a grasp.
    for fill in (None, 0, 1) if task.reads_info else (None,):
        filled = infos if fill is None else np.array([_filled(info, fill) for info in infos])
        with suppress(Exception), np.errstate(all="ignore"):  # the task may reject made-up infos
            for one, other in (
                (achieved, desired),
                (desired, achieved),
                (achieved, achieved[::-1]),
            ):
                reached = task.rewards(env, one, one, filled)
                ignored["desired"] &= np.array_equal(reached, task.rewards(env, one, other, filled))
                ignored["achieved"] &= np.array_equal(
                    reached, task.rewards(env, other, one, filled)
                )
    for name in filter(ignored.get, ignored):
        raise InputError(
            f"{task.name}'s compute_reward ignores the {name} goal that it is given: it pays the "
            "same whether or not that is reached, so hindsight would teach nothing. Let it "
            "compare its two arguments, and not what the task or its `info` holds."
        )


def _filled(info: Any, number: int) -> Any:
    if isinstance(info, dict):
        return {key: _filled(value, number) for key, value in info.items()}
    is_numeric = isinstance(info, int | float | np.generic | np.ndarray)
    return np.full_like(info, number)[()] if is_numeric else info


def _refuse_swapped_goals(
    task: Task, env: Env, episodes: list[Episode], audit: RewardAudit
) -> None:
    achieved, desired, infos = Pairs.of(episodes, task)
    paid = np.concatenate([episode.rewards for episode in episodes])
    right, swapped = (
        audit.agree(task.rewards(env, *goals, infos), paid).all()
        for goals in ((achieved, desired), (desired, achieved))
    )
    if swapped and not right:
        raise InputError(
            f"{task.name}'s compute_reward agrees with its step only with the two goals swapped. "
            "The order is (achieved, desired, info)."
        )


class _Recorder(gymnasium.ObservationWrapper[Any, Any, Any]):
    def __init__(self, env: Env, task: Task) -> None:
        super().__init__(env)
        self._layout, self.states = task.layout, list[Array]()

    def observation(self, observation: Any) -> Any:
        self.states.append(self._layout.state_of(observation))
        return observation


def _refuse_changed_goals(task: Task, env: Any, seen: Episode, audit: RewardAudit) -> None:
    """By a wrapper, which then hands them to a `compute_reward` from beneath it."""
    above, judge = None, env
    while isinstance(judge, gymnasium.Wrapper) and not hasattr(judge, "compute_reward"):
        above, judge = judge, judge.env
    if above is None:
        return
    try:
        inner = dataclasses.replace(task, layout=layout_of(judge, task.name))
    except InputError:
        return  # the wrappers are what makes it a goal environment
    above.env = recorder = _Recorder(judge, inner)
    try:
        episode = play(task, env, seen.seed, seen.actions[:1])
    finally:
        above.env = judge
    assert episode.infos is not None
    answers = [
        rewards_along(one, judge, x[one.layout.achieved], x[one.layout.desired], episode.infos[0])
        for one, x in ((task, episode.states[-1]), (inner, recorder.states[-1]))
    ]
    if (~audit.agree(*answers)).sum() > 1:  # one may lie on a threshold
        raise InputError(
            f"A wrapper of {task.name} changes the goals, but compute_reward comes from beneath it "
            "and reads them in the old units, so hindsight rewards would be wrong. Give the "
            "wrapper a compute_reward that converts them back."
        )


def _under_another_goal(task: Task, env: Env, seen: Episode, audit: RewardAudit) -> Episode | None:
    """The same steps with a goal on their way, if the task takes one. Their residuals must stay."""
    actions, layout = seen.actions[:_STEPS_UNDER_ANOTHER_GOAL], task.layout
    first = play(task, env, seen.seed, actions)
    goal = first.states[(len(first) + 1) // 2, layout.achieved]
    if not (chosen := ChosenGoals(env, task, [goal])).holders:
        return None
    try:
        second = play(task, chosen, seen.seed, actions)
    except InputError:
        return None
    finally:
        chosen.restore()
    audit.require_same_answers(env)
    count = min(len(first), len(second))
    ours, theirs = (one.states[: count + 1, layout.achieved] for one in (first, second))
    if not (chosen.is_obeyed and second.successes.any() and np.array_equal(ours, theirs)):
        return None
    given = [task.rewards(env, *Pairs.of([one], task)) for one in (first, second)]
    if audit.misjudged(second, given[1]).any():
        return None  # its goals are noisy, or wrong: the audit of many steps tells which
    given = [rewards[:count] for rewards in given]
    paid = [one.rewards[:count] for one in (first, second)]
    if len(odd := np.flatnonzero(~audit.agree(paid[0] - given[0] + given[1], paid[1]))):
        at = odd[0]
        raise InputError(
            f"{task.name}'s compute_reward gives {given[0][at]:g} where its step gives "
            f"{paid[0][at]:g}, and under another goal {given[1][at]:g} against {paid[1][at]:g}. "
            "The difference depends on the goal, so hindsight rewards would be wrong. Make "
            "compute_reward give all of that part; a wrapper that changes rewards must define it."
        )
    return second
