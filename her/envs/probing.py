"""The ways in which the start-up check plays a task. Its steps are not stored or counted."""

from collections.abc import Iterator

import numpy as np

from her.base.arrays import Array
from her.base.seeding import Purpose, draw_seeds, stream
from her.envs.episodes import Episode, run_episodes
from her.envs.make import Env
from her.envs.task import Task

FEWEST_EPISODES = 4
_FEWEST_STEPS = 200
_LONGEST_AT_RANDOM = 100
_LONGEST_ON_PURPOSE = 200
_FIRST_NUMBER_ON_PURPOSE = 1000


def random_episodes(task: Task, env: Env) -> list[Episode]:
    episodes: list[Episode] = []
    while len(episodes) < FEWEST_EPISODES or sum(map(len, episodes)) < _FEWEST_STEPS:
        rng = stream(0, Purpose.TASK_CHECK, len(episodes))
        (seed,), horizon = draw_seeds(rng, 1), min(task.horizon, _LONGEST_AT_RANDOM)
        actions = rng.uniform(-1, 1, (horizon, task.layout.action_size))
        episodes.append(play(task, env, seed, actions))
    return episodes


def play(task: Task, env: Env, seed: int, actions: Array) -> Episode:
    task = task.cut_to(len(actions))
    return run_episodes(task, [env], [seed], lambda t, *_: actions[t, None], keep_infos=True)[0]


def purposeful_episodes(task: Task, env: Env, seen: list[Episode]) -> Iterator[Episode]:
    """Random play stays near its start. These run into walls, and head for the goal."""
    task, layout = task.cut_to(_LONGEST_ON_PURPOSE), task.layout
    rng = stream(0, Purpose.TASK_CHECK, _FIRST_NUMBER_ON_PURPOSE)
    held = rng.choice([-1, 1], layout.action_size) * rng.uniform(0.7, 1, layout.action_size)
    for action, seed in zip((held, -held), draw_seeds(rng, 2), strict=True):
        yield play(task, env, seed, np.tile(action, (task.horizon, 1)))

    # A linear guess at what an action does to the achieved goal, inverted.
    moves = np.concatenate([np.diff(one.states[:, layout.achieved], axis=0) for one in seen])
    units = np.where(moves.any(axis=0), np.abs(moves).max(axis=0), np.inf)
    effects = np.linalg.lstsq(np.concatenate([one.actions for one in seen]), moves / units)[0]
    steering = np.linalg.pinv(effects, rtol=0.01)

    def seek(_t: int, _running: list[int], states: Array) -> Array:
        offsets = (states[:, layout.desired] - states[:, layout.achieved]) / units
        actions: Array = offsets @ steering + rng.normal(0, 0.05, layout.action_size)
        return actions.clip(-1, 1)

    steps, successes = 0, 0
    while steps < _FEWEST_STEPS / 2 or (successes and steps < _FEWEST_STEPS):
        (episode,) = run_episodes(task, [env], draw_seeds(rng, 1), seek, keep_infos=True)
        steps, successes = steps + len(episode), successes + episode.successes.sum()
        yield episode
