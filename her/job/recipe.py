"""What `auto` stands for in the settings of learning. Each addition derives its own."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple

from her.agent.algorithm import marked_losses
from her.config.settings import DERIVED, Config
from her.envs.spaces.layout import GOALS
from her.envs.task import Task
from her.job.dataset import count_logged_steps
from her.plugins.built_in.addition import Profile
from her.plugins.built_in.listing import ADDITIONS
from her.plugins.loading import HOOKS, PluginSpec, algorithm_spec, user_specs

# The constants below were tuned at this horizon, and this size of an action.
_USUAL_STEPS = 50
_USUAL_ACTIONS = 4
_WIDE = 64  # a critic with more inputs than this gets wider layers
_FURTHEST_LOOKAHEAD = 10  # offline
_CROSSINGS = 5  # a skilled episode need not last longer than so many crossings of the goals


class Departure(NamedTuple):
    """Why a setting has another value than the task alone would give it."""

    usual: Any
    cause: str


def derive(config: Config, task: Task) -> tuple[Config, dict[str, Departure]]:
    """Fill in each derived `auto`, and say which of them the algorithm or a plugin has changed."""
    algorithm = algorithm_spec(config)
    logged_steps = cache(partial(count_logged_steps, config, task))
    profile_with = partial(_profile, config, task, logged_steps)
    takes_additions = not task.layout.discrete_actions  # as the default algorithm does
    values = _values(profile_with(frozenset(), takes_additions))
    users_methods: frozenset[str] = frozenset()
    departures = {}
    for spec in (algorithm, *user_specs(config)):
        users_methods |= _methods_of(spec, is_plugin=spec is not algorithm)
        before = values
        values = _values(profile_with(users_methods, algorithm.kind.takes_additions))
        for name in values:
            if values[name] != before[name]:
                departures[name] = Departure(before[name], str(spec))
    return replace(config, **values), departures


def why_no_waypoints(config: Config, task: Task) -> str | None:
    layout = task.layout
    if layout.has_goal_image:
        return "the goals are images"
    if not layout.columns_of(GOALS) <= layout.columns_of(config.actor_keys):
        return "--actor-keys hides a part of achieved_goal or desired_goal"
    return None if task.scales.tolerances else "the goal has no tolerance; give --goal-tolerance"


def _methods_of(spec: PluginSpec, *, is_plugin: bool) -> set[str]:
    """A stage that takes one answer is left to the user's own, so these decide some values."""
    hooks = filter(spec.has, HOOKS) if is_plugin else ()
    return {*hooks, *marked_losses(spec.kind)}


def _profile(
    config: Config,
    task: Task,
    logged_steps: Callable[[], int],
    users_methods: frozenset[str],
    takes_additions: bool,
) -> Profile:
    layout = task.layout
    seen = layout.columns_of(config.actor_keys) | layout.columns_of(config.critic_keys)
    has_images = bool(layout.is_image[[*seen]].any())
    scales = task.scales
    horizon = task.cut_to(config.train_horizon).horizon
    crossings = 1 if scales.is_dense else _CROSSINGS  # a dense reward shows the way
    steps_ahead = min(horizon, crossings * scales.steps_to_cross)
    return Profile(
        config=config,
        task=task,
        horizon=horizon,
        lookahead=max(steps_ahead / _USUAL_STEPS, 0.25),
        has_object=bool(scales.idle_entries),
        users_methods=users_methods,
        has_images=has_images,
        takes_additions=takes_additions and not (has_images or task.batch_rows),
        logged_steps=logged_steps,
    )


def _values(profile: Profile) -> dict[str, Any]:
    config = profile.config
    values = _for_any_run(profile)
    if profile.takes_additions:
        values |= _for_states(profile)
    if profile.stitches_logs:
        values |= _for_logs(profile)
    saturation = config.saturation_penalty
    if values["saturation_penalty"] if saturation == "auto" else saturation:
        values["relative_action_l2"] = 0.0  # one penalty on actions is enough
    asked_for = [name for name in DERIVED if getattr(config, name) == "auto"]
    for addition in ADDITIONS:
        if addition.flag in asked_for:
            values[addition.flag] = addition.derive(profile)
    return {name: values[name] for name in asked_for}


def _for_any_run(profile: Profile) -> dict[str, Any]:
    root_of_lookahead = math.sqrt(profile.lookahead)
    action_size = math.prod(profile.task.layout.action_shape)
    noise = round(min(0.2 * math.sqrt(_USUAL_ACTIONS / action_size), 0.3), 2)
    if profile.has_images:  # their updates are slow
        updates = 25 if profile.has_object else 50
    else:  # the steps of a slow task are much alike, and so teach less each
        updates = max(50, min(round(100 / root_of_lookahead), 100))
    return {
        "gamma": round(1 - 0.05 / root_of_lookahead, 3),
        "n_step": min(round(2 * root_of_lookahead), 10),
        "n_batches": updates,
        # The steps of a batched simulator are cheap, and updates are not.
        "steps_per_cycle": 100 * min(profile.task.batch_rows or 1, 10),
        "noise_eps": noise,
        "random_eps": noise,
        "relative_action_l2": _action_penalty(profile),
        "hidden_sizes": (128, 128, 128),
        "batch_size": 64,
        "anneal_after": 0,
        "actor_interval": 1,
        "metric_features": 0,
        "saturation_penalty": 0.0,
        "noise_correlation": 0.0,
        "waypoints": 0 if why_no_waypoints(profile.config, profile.task) else "auto",
    }


def _for_states(profile: Profile) -> dict[str, Any]:
    config = profile.config
    layout = profile.task.layout
    values: dict[str, Any] = {
        "anneal_after": 100 * max(profile.horizon, _USUAL_STEPS),
        "actor_interval": 2,
        "saturation_penalty": _to_two_digits(_action_penalty(profile) / 5),
    }
    if len(layout.columns_of(config.critic_keys)) + layout.action_size > _WIDE:
        values["hidden_sizes"] = (256, 256, 256)
    # A larger joint batch learns more slowly. Demonstrations take a fixed part of each worker's.
    if not config.demos:
        values["batch_size"] = max(8, min(128 // (config.num_workers or 1), 64))
    if profile.has_object:
        values["noise_correlation"] = 0.8
    if profile.has_object and "critic" not in profile.users_methods:
        values["metric_features"] = 16
    return values


def _for_logs(profile: Profile) -> dict[str, Any]:
    """No new episode brings a far goal nearer, so values must carry over the whole way."""
    reach = min(max(profile.lookahead, math.sqrt(profile.lookahead)), _FURTHEST_LOOKAHEAD)
    return {
        "gamma": round(1 - 0.05 / reach, 3),
        "n_step": round(2 * reach),
        "anneal_after": 0,
        "noise_correlation": 0.0,
    }


def _action_penalty(profile: Profile) -> float:
    return _to_two_digits(min(5 / profile.horizon, 0.2))


def _to_two_digits(number: float) -> float:
    return float(f"{number:.2g}")
