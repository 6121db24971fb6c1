"""`--dataset`: the logged episodes that a run learns from, in place of its own."""

from dataclasses import replace

import numpy as np

from her.base.errors import InputError
from her.base.files import user_path
from her.base.ids import NO_TASK
from her.config.settings import Config
from her.config.values import Settings
from her.envs.episodes import Episode
from her.envs.task import Task
from her.store.demos import episodes_in, read_demos


def with_logged_task(config: Config) -> Config:
    """With no task, the dataset stands in for one at start-up, and nothing is evaluated."""
    if config.env_name != NO_TASK:
        return config
    if not (config.dataset and config.goal_tolerance):
        raise InputError(
            "Rewards need a task or a tolerance. Name the task with --env-name, or give --dataset "
            "and --goal-tolerance: the reward is then 0 within it, and -1 elsewhere."
        )
    logged = {"path": config.dataset, "tolerance": config.goal_tolerance}
    return replace(config, env_kwargs=logged, n_test_rollouts=0)


def logged_episodes(settings: Settings, task: Task) -> list[Episode]:
    if not settings.dataset:
        return []
    path = user_path(settings.dataset)
    workers = settings.num_workers
    episodes = episodes_in(read_demos(path, task.layout), path, task.layout)
    if len(episodes) < workers:
        raise InputError(
            f"{path} has {len(episodes)} episode(s), too few for the workers. Lower --num-workers."
        )
    # An episode takes a row for each state, and a buffer has a spare one for each full episode.
    rows = [len(episode.states) for episode in episodes]
    most = max(sum(rows[first::workers]) for first in range(workers))
    if most > settings.buffer_size:
        raise InputError(f"A worker's part of {path} does not fit. Give --buffer-size {most}.")
    if settings.env_name == NO_TASK:  # the recorded rewards are those of another reward function
        return [replace(episode, rewards=np.full(len(episode), np.nan)) for episode in episodes]
    return episodes
