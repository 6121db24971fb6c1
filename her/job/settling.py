"""Turns the user's request into the values of a run. No later code decides a setting."""

import math
from collections.abc import Collection
from contextlib import closing
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

from her.base.errors import InputError
from her.config.fields import flag_name
from her.config.settings import (
    DERIVED,
    LONGEST_MEMORY,
    PAPER_UNITS,
    TASK_SETTINGS,
    Config,
    by_field_name,
    experiment_of,
)
from her.config.values import Settings, Units, follows_the_paper, in_paper_units
from her.envs.task import Task
from her.job.recipe import Departure, derive, why_no_waypoints
from her.job.unused import warn_of_unused_settings
from her.plugins.built_in.listing import ADDITIONS, specs_for
from her.plugins.instances import Instance, PluginError
from her.plugins.loading import PluginSpec, algorithm_spec, user_specs
from her.plugins.views import RunView

# The task is checked and the plugins are found by the time that they are asked.
_NOT_FOR_PLUGINS = (
    *TASK_SETTINGS,
    *("plugins", "plugin_kwargs", "demos", "dataset", "init_from", "keep_buffer", "seed"),
    *("num_workers", "num_envs", "exact"),
)
# In smaller products, converting to bf16 costs what the faster arithmetic saves.
_SMALLEST_BF16_PRODUCT = 256 * 128 * 128


class Settled(NamedTuple):
    settings: Settings
    task: Task  # in the units of those settings
    departures: dict[str, Departure]  # the settings that the algorithm or a plugin has changed


def settle(asked: Config, task: Task, *, bf16_is_native: bool) -> Settled:
    """Decide every setting of a new run."""
    config = _choose_algorithm(asked, task)
    config = _choose_keys(config, task)
    config = _fit_to_batch(config, task)
    config = _fit_additions(config, task)
    _refuse_a_shown_goal(config, task)
    warn_of_unused_settings(asked, config, task)

    config, departures = derive(config, task)
    config = _ask_plugins(config, task, departures)
    config = _choose_history(config, task)
    return _completed(config, task, bf16_is_native)._replace(departures=departures)


def settle_changes(
    asked: Config, changes: Collection[str], task: Task, *, bf16_is_native: bool
) -> Settled:
    """Decide these settings anew. The others are settled, so no plugin is asked again."""
    config = _fit_to_batch(asked, task)
    config = _fit_additions(config, task)
    _refuse_a_shown_goal(config, task)
    warn_of_unused_settings(asked, config, task, changes)
    config, _ = derive(config, task)
    return _completed(config, task, bf16_is_native)


def _completed(config: Config, task: Task, bf16_is_native: bool) -> Settled:
    _require_tolerances(config, task)
    _refuse_blind_waypoints(config, task)
    config = _choose_precision(config, bf16_is_native=bf16_is_native)
    config, task = _choose_units(config, task)
    return settled_as_stored(config, task)


def settled_as_stored(config: Config, task: Task) -> Settled:
    """The values of a run whose decisions are made, as those in a run folder are."""
    given = {"reward": config.reward_unit, "floors": config.std_floor, "min_move": config.min_move}
    numbers: dict[str, Any] = {name: value for name, value in given.items() if value != "auto"}
    scales = replace(task.scales, gamma=float(config.gamma), **numbers)
    images = tuple(task.layout.image_shapes)
    units = Units(
        reward_unit=scales.reward,
        std_floor=scales.floors,
        min_move=scales.min_move,
        action_size=task.layout.action_size,
        images=images,
        cameras=tuple(name for name in images if name in task.camera_keys),
    )
    settings = _under_its_algorithm(Settings.of(config, units))
    return Settled(settings, replace(task, scales=scales), {})


def _under_its_algorithm(settings: Settings) -> Settings:
    traits = algorithm_spec(settings).kind
    if settings.clip_return == "seen" and not traits.values_are_returns:
        settings = replace(settings, clip_return="none")
    if traits.has_policy_delay:
        return replace(settings, actor_interval=settings.policy_delay)
    if "actor_interval" in traits.ignored_settings:
        return replace(settings, actor_interval=1)
    return settings


def _choose_algorithm(config: Config, task: Task) -> Config:
    kind = "discrete" if task.layout.discrete_actions else "continuous"
    if config.algorithm == "auto":
        for_continuous = "iql" if config.dataset else "ddpg"
        config = replace(config, algorithm="dqn" if kind == "discrete" else for_continuous)
    algorithm = algorithm_spec(config)
    # With code of its own, a subclass may take what its parent cannot.
    if algorithm.kind.action_kind not in (kind, "any") and not algorithm.has_own_code:
        raise InputError(
            f"{task.name} has {kind} actions, which --algorithm {config.algorithm} cannot take. "
            "Leave the flag out, and her picks an algorithm that can."
        )
    return config


def _choose_keys(config: Config, task: Task) -> Config:
    """Decide what each network sees. A flag overrides what the task declares."""
    layout = task.layout
    actor_keys = config.actor_keys or task.declared_keys.get("actor_keys")
    critic_keys = config.critic_keys or task.declared_keys.get("critic_keys")
    if algorithm_spec(config).kind.has_one_network:
        of_actor = layout.columns_of(actor_keys)
        if config.critic_keys and layout.columns_of(config.critic_keys) != of_actor:
            raise InputError("DQN has one network, which sees --actor-keys. Drop --critic-keys.")
        critic_keys = actor_keys
    config = replace(config, actor_keys=actor_keys, critic_keys=critic_keys)
    if layout.columns_of(config.actor_keys) == layout.columns_of(config.critic_keys):
        config = replace(config, critic_keys=config.actor_keys)
    for flag, keys in (("--actor-keys", config.actor_keys), ("--critic-keys", config.critic_keys)):
        if not layout.columns_of(keys) & layout.columns_of(["desired_goal"]):
            raise InputError(f"With {flag}, a network sees no part of desired_goal. Add that key.")
    return config


def _fit_to_batch(config: Config, task: Task) -> Config:
    if task.batch_rows and config.num_envs not in (None, task.batch_rows):
        raise InputError(
            f"{task.name} gives {task.batch_rows} environments, not --num-envs {config.num_envs}. "
            "Drop the flag, or let the function that builds the batch take `num_envs`."
        )
    size = task.batch_rows or config.num_envs or 1
    return replace(config, episodes_per_worker=size * math.ceil(config.episodes_per_worker / size))


def _fit_additions(config: Config, task: Task) -> Config:
    for addition in ADDITIONS:
        config = addition.fitted(config, task)
    return config


def _refuse_a_shown_goal(config: Config, task: Task) -> None:
    seen = task.layout.columns_of(config.actor_keys) | task.layout.columns_of(config.critic_keys)
    copies = sorted(seen.intersection(task.goal_copies))
    relabels = config.replay_k and config.replay_strategy != "none"
    may_hide = any(spec.has("inputs") or spec.has("transform") for spec in user_specs(config))
    if copies and relabels and not may_hide:
        raise InputError(
            f"The entries {copies} of {task.name}'s observation show the desired goal, so the "
            "networks would see the real goal under every hindsight goal. Leave them out of the "
            "observation. her.GoalWrapper takes the indices to keep as `observation`."
        )


def _ask_plugins(config: Config, task: Task, departures: dict[str, Departure]) -> Config:
    """Apply each plugin's `settings`, and add what they change to `departures`."""
    # The user's plugins come first, since they may switch additions on.
    for spec in user_specs(config):
        config = _ask_plugin(spec, config, task, departures)
    config = _fit_additions(config, task)
    for spec in specs_for(config):
        if spec.is_built_in:
            config = _ask_plugin(spec, config, task, departures)
    return config


def _ask_plugin(
    spec: PluginSpec, config: Config, task: Task, departures: dict[str, Departure]
) -> Config:
    if not spec.has("settings"):
        return config
    in_units = in_paper_units(config) if follows_the_paper(config) else config
    so_far = settled_as_stored(in_units, task)
    instance = Instance(
        spec, RunView(so_far.settings, task.layout, task.horizon, so_far.task.scales)
    )
    with closing(task.build()) as env:
        answer = instance.mapping("settings", instance.call("settings", env), "settings")
    with instance.blamed("settings"):
        changes = by_field_name(answer)
        for name, value in changes.items():
            if name in _NOT_FOR_PLUGINS or not experiment_of({name: None}):
                raise PluginError(f"{spec}.settings cannot change {name}.")
            if name in DERIVED and value == "auto":
                raise PluginError(f"{spec}.settings must give {name} a number, not auto.")
        changed = replace(config, **changes)
    for name in changes:
        if getattr(changed, name) != getattr(config, name):
            departures[name] = Departure(getattr(config, name), str(spec))
    return changed


def _choose_history(config: Config, task: Task) -> Config:
    memories = [spec for spec in specs_for(config) if spec.has("memory")]
    if not memories:
        return config
    if config.history == 1:
        raise InputError(f"{memories[0]} needs a past to read. Give --history 2 or more.")
    return replace(config, history=config.history or min(max(task.horizon, 2), LONGEST_MEMORY))


def _require_tolerances(config: Config, task: Task) -> None:
    for addition in ADDITIONS:
        if addition.needs_tolerance and addition.is_on(config) and not task.scales.tolerances:
            if task.layout.has_goal_image:
                flag = flag_name(addition.flag)
                raise InputError(f"Goal images have no tolerance. Set {flag} to 0.")
            raise InputError(f"{config.init_from} holds no goal tolerance. Give --goal-tolerance.")


def _refuse_blind_waypoints(config: Config, task: Task) -> None:
    obstacle = why_no_waypoints(config, task)
    if config.waypoints and obstacle:
        raise InputError(f"--waypoints measures distances between goals, but {obstacle}.")


def _choose_precision(config: Config, *, bf16_is_native: bool) -> Config:
    """Choose by a rule and not by timing, so that a machine always makes the same choice."""
    if config.precision != "auto":
        return config
    settings = Settings.of(config, Units())
    largest_layer = max((a * b for a, b in pairwise(settings.hidden_sizes)), default=0)
    is_large = settings.batch_size * largest_layer >= _SMALLEST_BF16_PRODUCT
    is_faster = is_large and bf16_is_native and config.device == "cpu"
    return replace(config, precision="bf16" if is_faster else "fp32")


def _choose_units(config: Config, task: Task) -> tuple[Config, Task]:
    """Take the measured units, unless the paper's or the user's own replace them all."""
    are_all_given = all(getattr(config, name) != "auto" for name in PAPER_UNITS)
    if follows_the_paper(config) or are_all_given:
        unmeasured = replace(
            task.scales,
            centres=(),
            spreads=(),
            needs_float64=False,
            goal_reward=0.0,
            goal_is_absorbing=False,
        )
        task = replace(task, scales=unmeasured)
    if follows_the_paper(config):
        has_keys = bool(config.actor_keys or config.critic_keys)
        return in_paper_units(config), replace(task, sees_achieved_goal=has_keys)
    return config, task
