"""The start-up check: plays a task at random, and finds out how it has to be treated."""

import dataclasses
from contextlib import closing
from typing import Any

import numpy as np

from her.base.errors import InputError
from her.base.notices import notice, warn
from her.base.seeding import Purpose, draw_seeds, stream
from her.envs.check_goals import check_goal_functions
from her.envs.episodes import Episode, run_episodes
from her.envs.layout import ENTRIES, Layout
from her.envs.make import Env
from her.envs.spaces import layout_of
from her.envs.task import Task, build_env

_SUCCESS_KEYS = ("is_success", "success")
_FEWEST_EPISODES = 4
_FEWEST_STEPS = 200
_LONGEST_WAIT_FOR_AN_END = 10_000
_FALLBACK_HORIZON = 1_000


def inspect_task(
    env: Env, name: str, kwargs: dict[str, Any], wrappers: tuple[str, ...] = ()
) -> Task:
    """What playing the task needs: its layout, horizon and success key."""
    layout = layout_of(env, name)
    declared = env.spec.max_episode_steps if env.spec else None
    rng = stream(0, Purpose.TASK_CHECK)
    lengths, keys, any_truncated = [], set(), False
    for seed in draw_seeds(rng, 1 if declared else _FEWEST_EPISODES):
        length, truncated, seen = _play_carefully(env, name, layout, seed, declared)
        lengths.append(length)
        keys |= seen
        any_truncated |= truncated
    success_key = next((key for key in _SUCCESS_KEYS if key in keys), None)
    if success_key is None:
        raise InputError(f"{name} reports no success: step's info needs 'is_success' or 'success'.")
    horizon = declared
    if horizon is None:
        limits_itself = any_truncated or min(lengths) == max(lengths) < _LONGEST_WAIT_FOR_AN_END
        horizon = max(lengths) if limits_itself else _FALLBACK_HORIZON
        notice(
            f"{name} declares no time limit, so episodes are cut at {horizon} steps. "
            """Set another with --env-kwargs '{"max_episode_steps": N}'."""
        )
    return Task(name, kwargs, layout, horizon, success_key, wrappers)


def check_task(name: str, kwargs: dict[str, Any], wrappers: tuple[str, ...] = ()) -> Task:
    """All that training needs. The check has its own environment, and its steps teach nothing."""
    with closing(build_env(name, kwargs, wrappers)) as env:
        task = inspect_task(env, name, kwargs, wrappers)
        episodes = random_episodes(task, env)
        task = check_goal_functions(task, env, episodes)
    if not _replays(task, episodes):
        warn(
            f"{name} does not replay an episode from its reset's seed alone, so repeated and "
            "resumed runs may differ in their bits. A task should draw only from self.np_random, "
            "and reset all of its state."
        )
    _warn_of_unfit_goals(task, episodes)
    return dataclasses.replace(task, observes_achieved_goal=_observes_achieved(task, episodes))


def random_episodes(task: Task, env: Env) -> list[Episode]:
    episodes: list[Episode] = []
    while len(episodes) < _FEWEST_EPISODES or sum(map(len, episodes)) < _FEWEST_STEPS:
        episodes.append(_play_at_random(task, env, len(episodes)))
    return episodes


def _play_carefully(
    env: Env, name: str, layout: Layout, seed: int, limit: int | None
) -> tuple[int, bool, set[str]]:
    """Play one episode, trusting nothing: its length, whether it was truncated, its info keys."""
    rng = np.random.default_rng(seed)
    try:
        result = env.reset(seed=seed)
    except TypeError as error:
        raise InputError(f"{name}'s reset must take `seed` and `options`: {error}") from error
    if not (isinstance(result, tuple) and len(result) == 2):
        raise InputError(f"{name}'s reset must return (observation, info), as in Gymnasium.")
    _check_observation(result[0], env, name)
    keys: set[str] = set()
    length, terminated, truncated = 0, False, False
    while not (terminated or truncated or length == (limit or _LONGEST_WAIT_FOR_AN_END)):
        action = layout.to_env_units(rng.uniform(-1, 1, layout.action_size))
        try:
            observation, _, terminated, truncated, info = env.step(
                action.astype(env.action_space.dtype)
            )
        except ValueError as error:
            if "values to unpack (expected 5" not in str(error):
                raise
            raise InputError(
                f"{name}'s step must return (observation, reward, terminated, truncated, info)."
            ) from error
        _check_observation(observation, env, name)
        keys |= set(info)
        length += 1
    return length, bool(truncated), keys


def _check_observation(observation: Any, env: Env, name: str) -> None:
    for entry in ENTRIES:
        declared = env.observation_space[entry].shape  # type: ignore[index]
        if not isinstance(observation, dict) or entry not in observation:
            raise InputError(f"{name} declares {entry!r} in its space, but does not return it.")
        if np.shape(observation[entry]) != declared:
            raise InputError(
                f"{name} returns {entry!r} with the shape {np.shape(observation[entry])}, "
                f"but its space declares {declared}."
            )


def _play_at_random(task: Task, env: Env, number: int) -> Episode:
    rng = stream(0, Purpose.TASK_CHECK, number)
    seeds = draw_seeds(rng, 1)
    actions = rng.uniform(-1, 1, (task.horizon, 1, task.layout.action_size))
    return run_episodes(task, [env], seeds, lambda t, *_: actions[t], keep_infos=True)[0]


def _replays(task: Task, episodes: list[Episode]) -> bool:
    """Whether episodes come out the same after another history, as they must after a resume."""
    with closing(task.build()) as env:
        return all(
            np.array_equal(_play_at_random(task, env, number).states, episodes[number].states)
            for number in (_FEWEST_EPISODES - 1, 1)
        )


def _warn_of_unfit_goals(task: Task, episodes: list[Episode]) -> None:
    if all(episode.successes[0] for episode in episodes):
        warn(f"Every episode of {task.name} that was tried is solved from its first step.")


def _observes_achieved(task: Task, episodes: list[Episode]) -> bool:
    """Whether each number of the achieved goal also stands in the observation."""
    states = np.concatenate([episode.states for episode in episodes])
    observed, achieved = states[:, task.layout.observation], states[:, task.layout.achieved]
    return all(
        np.isclose(observed, column[:, None], atol=1e-6).all(axis=0).any() for column in achieved.T
    )
