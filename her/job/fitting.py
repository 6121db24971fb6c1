"""Fits the settings to the kind of task: its actions, its images and its batch."""

import math
from dataclasses import replace

from her.base.errors import InputError
from her.base.notices import warn
from her.config.fields import flag_name
from her.config.idle import idle_settings
from her.config.settings import FETCH, Config, changed_in
from her.envs.task import Task
from her.plugins.loading import algorithm_spec, user_specs


def fitted_to(config: Config, task: Task) -> Config:
    config = _with_keys(_with_algorithm(config, task), task)
    if (flags := changed_in(config, FETCH)) and (
        task.layout.image_shapes or config.actor_keys or config.critic_keys
    ):
        raise InputError(
            f"{flag_name(flags[0])} works on Fetch's whole state, and not with images or with "
            "--actor-keys. Use --preset tuned."
        )
    _refuse_a_shown_goal(config, task)
    if config.dataset:  # where a log ends says nothing of the task
        config = replace(config, truncation_cost=0.0)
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
    config = replace(config, algorithm=name)
    algorithm, kind = algorithm_spec(config), "discrete" if is_discrete else "continuous"
    # With code of its own, a subclass may take what its parent cannot.
    if algorithm.kind.action_kind not in (kind, "any") and not algorithm.has_own_code:
        raise InputError(
            f"{task.name} has {kind} actions, which --algorithm {name} cannot take. Leave the "
            "flag out, and her picks an algorithm that can."
        )
    return config


def _refuse_a_shown_goal(config: Config, task: Task) -> None:
    seen = task.layout.columns_of(config.actor_keys) | task.layout.columns_of(config.critic_keys)
    relabels = config.replay_k and config.replay_strategy != "none"
    may_hide = any(one.has("inputs") or one.has("transform") for one in user_specs(config))
    if (copies := sorted(seen & {*task.goal_copies})) and relabels and not may_hide:
        raise InputError(
            f"The entries {copies} of {task.name}'s observation show the desired goal, so the "
            "networks would see the real goal under every hindsight goal. Leave them out of the "
            "observation. her.GoalWrapper takes the indices to keep as `observation`."
        )


def warn_of_idle_settings(asked: Config, config: Config, task: Task) -> None:
    """`config` is `asked`, fitted to the task."""
    algorithm, layout = algorithm_spec(config), task.layout
    ignored = {*algorithm.kind.ignored_settings}
    if not algorithm.kind.adds_action_noise:
        ignored.add("noise_eps")
    seen = layout.columns_of(config.actor_keys) | layout.columns_of(config.critic_keys)
    has_images = bool(layout.is_image[[*seen]].any())
    if algorithm.kind.has_one_network and not (has_images or config.plugins):
        ignored.add("lr_critic")
    for message in idle_settings(asked, str(algorithm), ignored, has_images=has_images):
        warn(message)


def _with_keys(config: Config, task: Task) -> Config:
    """Settle what each network sees. A flag overrides what the task declares."""
    layout, declared = task.layout, task.declared_keys
    actors = config.actor_keys or declared.get("actor_keys")
    critics = config.critic_keys or declared.get("critic_keys")
    if algorithm_spec(config).kind.has_one_network:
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
