"""Whether a task repeats an episode from its seed, and what follows from that."""

import hashlib
from contextlib import suppress
from dataclasses import replace
from typing import Any

import gymnasium
import numpy as np

from her.base.errors import warn
from her.envs.building.make import Env, is_live
from her.envs.building.sharing import kept_open
from her.envs.checks.rollouts import random_episode
from her.envs.reward_oracle import Pairs, RewardOracle
from her.envs.task import Task

_STEPS_TO_COMPARE = 25
_STEPS_OF_A_DIGEST = 100


def with_instances(task: Task, *, may_step: bool = True) -> Task:
    """The task, knowing whether it replays, and whether two instances can run at once.

    It takes steps only if the task repeats its resets, which a real robot does not.
    """
    if task.is_single:
        return replace(task, instances="one")
    with kept_open() as holder, task.opened() as first:
        second = None
        with suppress(Exception):  # the first was built alike, so it is what stands in the way
            second = None if is_live(task.name) else task.build()
        task = replace(task, instances="in turn" if second else "one")
        with suppress(Exception):  # the two may disturb each other in any way
            task = _with_replays(task, first, second) if may_step else task
        if second:
            with suppress(Exception):
                second.close()
        if second and task.instances != "side by side":
            with suppress(Exception):  # closing one may have closed the other
                holder.close()
    return task


def _with_replays(task: Task, first: Env, second: Env | None) -> Task:
    def states(env: Env) -> Any:
        return random_episode(task, env, 0, _STEPS_TO_COMPARE).states

    starts = [task.layout.state_of(first.reset(seed=seed)[0]) for seed in (0, 1, 0)]
    if np.array_equal(starts[0], starts[2]):
        random_episode(task, first, 1, _STEPS_TO_COMPARE)  # a history, which must not show
        alone = states(first)
        if second and np.array_equal(alone, states(_Interrupted(second, first))):
            return replace(task, instances="side by side", replays=True)
        if np.array_equal(alone, states(second or first)):
            return replace(task, instances="one", replays=True)  # all drive one simulator
    warn(
        f"{task.name} does not replay an episode from its reset's seed alone, so repeated and "
        "resumed runs may differ in their bits. A simulator should draw only from "
        "self.np_random, and reset all of its state."
    )
    return task


def behaviour_of(task: Task) -> str:
    """A digest of one fixed episode, and of the rewards of goals at many distances."""
    with task.opened() as env:
        episode = random_episode(task, env, 0, _STEPS_OF_A_DIGEST)
        pairs = Pairs.of([episode], task.layout)
        oracle = RewardOracle(task, env)
        oracle.examine(pairs)
        _, rewards = oracle.rewards_on_the_way(pairs.take(slice(None, None, 5)))
    states = episode.states[:, ~task.layout.is_image]  # another machine may render other pixels
    moves = states - states[0]
    outcomes = [len(episode), episode.terminated, episode.successes.sum()]
    sums = abs(moves).sum(axis=0), moves.sum(axis=0), [episode.rewards.sum()], rewards.sum(axis=1)
    # Rounded, since another kind of CPU may give other last bits.
    numbers = np.concatenate([states[0], outcomes, *sums]).round(9) + 0.0
    text = " ".join(f"{number:.3e}" for number in numbers)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


class _Interrupted(gymnasium.Wrapper[Any, Any, Any, Any]):
    """After each reset, it resets another instance, which must not disturb this one."""

    def __init__(self, env: Env, other: Env) -> None:
        super().__init__(env)
        self._other = other

    def reset(self, **options: Any) -> Any:
        result = self.env.reset(**options)
        self._other.reset(seed=1)
        self._other.action_space.seed(1)
        self._other.step(self._other.action_space.sample())
        return result
