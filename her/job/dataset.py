"""`--dataset`: the logged episodes that a run learns from, in place of its own."""

from dataclasses import replace

from her.base.errors import InputError
from her.base.files import user_path
from her.base.ids import NO_TASK
from her.config.settings import Config
from her.config.values import Settings
from her.envs.task import Task
from her.job.experience import steps_in
from her.store.logs.episodes import Logs, logs_for
from her.store.logs.formats import read_recording
from her.store.logs.logged_task import LoggedTask
from her.store.manifest import read_manifest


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
    if config.goal_entries:
        logged["entries"] = config.goal_entries
    return replace(config, env_kwargs=logged, n_test_rollouts=0)


def count_logged_steps(config: Config, task: Task) -> int:
    assert config.dataset
    if config.env_name == NO_TASK:  # Its stand-in has read the file already.
        return LoggedTask(**config.env_kwargs).logged_steps
    if config.init_from and config.keep_buffer:
        source = user_path(config.init_from)
        if read_manifest(source)[0].dataset == config.dataset:  # The file may be gone.
            return steps_in(source)
    return read_recording(user_path(config.dataset), task.layout.leaves).n_steps


def dataset_of(settings: Settings, task: Task) -> Logs | None:
    if not settings.dataset:
        return None
    path = user_path(settings.dataset)
    recording = read_recording(path, task.layout.leaves)
    count = len(recording.episodes)
    if count < settings.num_workers:
        raise InputError(
            f"{path} has {count} episode(s), too few for the workers. Lower --num-workers."
        )
    if settings.env_name == NO_TASK:  # The recorded rewards are those of another reward function.
        unrewarded = [episode._replace(rewards=None) for episode in recording.episodes]
        recording = recording._replace(episodes=unrewarded)
    return logs_for(task, recording, path, settings.goal_entries, goals_from_elsewhere=True)
