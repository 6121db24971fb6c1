"""Fits the settings to the kind of task: its actions, its images and its batch."""

import math
from dataclasses import replace

from her.base.errors import InputError
from her.config.fields import flag_name
from her.config.settings import ALGORITHMS, FETCH, Config, changed_in
from her.envs.task import Task


def fitted_to(config: Config, task: Task) -> Config:
    config = _with_keys(_with_algorithm(config, task), task)
    if (flags := changed_in(config, FETCH)) and (
        task.layout.image_shapes or config.actor_keys or config.critic_keys
    ):
        raise InputError(
            f"{flag_name(flags[0])} works on Fetch's whole state, and not with images or with "
            "--actor-keys. Use --preset tuned."
        )
    if config.reward_radius and task.layout.has_goal_image:
        raise InputError("--reward-radius needs a distance, and goal images have none. Drop it.")
    if task.batch_rows and config.patience not in (0, "auto"):
        raise InputError("--patience cuts single episodes, and a batch runs in lock-step. Drop it.")
    if task.batch_rows and config.num_envs not in (None, task.batch_rows):
        raise InputError(
            f"{task.name} gives {task.batch_rows} environments, not --num-envs {config.num_envs}. "
            "Drop the flag, or let the function that builds the batch take `num_envs`."
        )
    size = task.batch_rows or config.num_envs or 1
    return replace(config, episodes_per_worker=size * math.ceil(config.episodes_per_worker / size))


def _with_algorithm(config: Config, task: Task) -> Config:
    is_discrete, name = bool(task.layout.discrete_actions), config.algorithm
    if name == "auto":
        name = "dqn" if is_discrete else "iql" if config.dataset else "ddpg"
    if name in ALGORITHMS and is_discrete != (name == "dqn"):
        kind = "discrete" if is_discrete else "continuous"
        raise InputError(
            f"{task.name} has {kind} actions, which --algorithm {name} cannot take. Leave the "
            "flag out, and her picks an algorithm that can."
        )
    return replace(config, algorithm=name)


def _with_keys(config: Config, task: Task) -> Config:
    """Settle what each network sees. A flag overrides what the task declares."""
    layout, declared = task.layout, task.declared_keys
    actors = config.actor_keys or declared.get("actor_keys")
    critics = config.critic_keys or declared.get("critic_keys")
    if config.algorithm == "dqn":
        if config.critic_keys not in (None, actors):
            raise InputError("DQN has one network, which sees --actor-keys. Drop --critic-keys.")
        critics = actors
    config = replace(config, actor_keys=actors, critic_keys=critics)
    if (seen := layout.columns_of(config.actor_keys)) == layout.columns_of(config.critic_keys):
        config = replace(config, critic_keys=config.actor_keys)
    for flag, keys in (("--actor-keys", config.actor_keys), ("--critic-keys", config.critic_keys)):
        if not layout.columns_of(keys) & layout.columns_of(["desired_goal"]):
            raise InputError(f"With {flag}, a network sees no part of desired_goal. Add that key.")
    # A network that cannot work out the offset needs the desired goal itself.
    goals = layout.columns_of(["achieved_goal", "desired_goal"])
    if layout.has_goal_image or not goals <= seen & layout.columns_of(config.critic_keys):
        config = replace(config, offset_only=False)
    return config
