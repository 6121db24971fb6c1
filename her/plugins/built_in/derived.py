"""What `auto` stands for in the settings of learning. It is read from the task, never its name."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

from her.agent.losses import marked_losses
from her.config.presets import DERIVED
from her.config.settings import Config, workers_of
from her.envs.task import Task
from her.plugins.loading import PluginSpec, algorithm_spec, user_specs

_USUAL_STEPS, _USUAL_ACTIONS = 50, 4  # the scales at which the constants below were tuned
_WIDE = 64  # a critic with more inputs than this gets wider layers
_CROSSINGS = 5  # a skilled episode need not last longer than so many crossings of the goals


class Departure(NamedTuple):
    """Why a setting has another value than the task alone would give it."""

    usual: Any
    cause: str


def with_derived(config: Config, task: Task) -> Config:
    algorithm = algorithm_spec(config)
    own = [algorithm, *user_specs(config)]
    return replace(config, **_values(config, task, algorithm.kind.takes_additions, own))


def departures(config: Config, task: Task) -> dict[str, Departure]:
    """The derived settings whose values the algorithm or a plugin has changed."""
    algorithm, found = algorithm_spec(config), dict[str, Departure]()
    own = [algorithm, *user_specs(config)]
    before = _values(config, task, not task.layout.discrete_actions, [])
    for count, spec in enumerate(own, start=1):
        after = _values(config, task, algorithm.kind.takes_additions, own[:count])
        found |= {x: Departure(before[x], str(spec)) for x in after if after[x] != before[x]}
        before = after
    return found


def _values(
    config: Config, task: Task, takes_additions: bool, own: list[PluginSpec]
) -> dict[str, Any]:
    """The value of each `auto`. `own` has the algorithm, and then the user's plugins."""
    scales, horizon = task.scales, task.cut_to(config.train_horizon).horizon
    # How far ahead the agent must look, as a multiple of the usual.
    crossings = 1 if scales.is_dense else _CROSSINGS  # a dense reward shows the way
    reach = max(min(horizon, crossings * scales.steps_to_cross) / _USUAL_STEPS, 0.25)
    layout = task.layout
    noise = min(0.2 * math.sqrt(_USUAL_ACTIONS / math.prod(layout.action_shape)), 0.3)
    actors, critics = (layout.columns_of(x) for x in (config.actor_keys, config.critic_keys))
    has_images = layout.is_image[[*actors | critics]].any()
    is_asymmetric = (
        layout.is_image[[*actors]].any() and not layout.is_image[[*critics - actors]].all()
    )
    patience = 20 * max(reach, 1) if scales.is_dense else max(50, horizon / 12)
    is_idle, is_measured = bool(scales.idle_entries), bool(scales.tolerances)
    can_cut = not (is_idle or task.batch_rows or config.dataset)
    # A stage that takes one answer is left to the user's own.
    plugins = own[1:]
    draws = config.moving_share or any(one.has("draw") for one in plugins)
    relabels = config.replay_strategy != "future" or any(one.has("relabel") for one in plugins)
    has_own_critic = any(one.has("critic") for one in plugins)
    predicts = any("prediction_loss" in marked_losses(one.kind) for one in own)
    # The steps of a slow task are much alike, and so teach less each. Updates on images are slow.
    updates = max(50, min(round(100 / math.sqrt(reach)), 100))
    # Some additions have been measured only for DDPG on the states of ordinary environments.
    is_usual = takes_additions and not (has_images or config.dataset or task.batch_rows)
    is_wide = is_usual and len(critics) + layout.action_size > _WIDE
    # A larger joint batch learns more slowly. Demonstrations take a fixed part of each worker's.
    rows = max(8, min(128 // workers_of(config), 64)) if is_usual and not config.demos else 64
    penalty = float(f"{min(5 / horizon, 0.2):.2g}")
    if (saturation := config.saturation_penalty) == "auto":
        saturation = float(f"{penalty / 5:.2g}") if is_usual else 0.0
    values: dict[str, Any] = {
        "gamma": round(1 - 0.05 / math.sqrt(reach), 3),
        "n_step": min(round(2 * math.sqrt(reach)), 10),
        "n_batches": (25 if is_idle else 50) if has_images else updates,
        # The steps of a batched simulator are cheap, and updates are not.
        "steps_per_cycle": 100 * min(task.batch_rows or 1, 10),
        "state_prediction": float(is_asymmetric and not predicts),
        "hidden_sizes": (256 if is_wide else 128,) * 3,
        "batch_size": rows,
        "anneal_after": 100 * max(horizon, _USUAL_STEPS) if is_usual else 0,
        "actor_interval": 2 if is_usual else 1,
        "metric_features": 16 if is_usual and is_idle and not has_own_critic else 0,
        "relative_action_l2": 0.0 if saturation else penalty,
        "saturation_penalty": saturation,
        "noise_correlation": 0.8 if is_usual and is_idle else 0.0,
        "noise_eps": round(noise, 2),
        "random_eps": round(noise, 2),
        "move_bonus": 0.5 if is_idle else 0.0,
        "wanted_share": 0.5 if is_idle and not draws else 0.0,
        # Offline, the actor would clone logged actions for goals that they have nothing to do with.
        "desired_share": 0.3 if reach >= 0.5 and not (relabels or config.dataset) else 0.0,
        "near_miss": 0.7 if scales.hit_and_miss and is_measured else 0.0,
        "patience": round(patience) if horizon > 100 and is_measured and can_cut else 0,
    }
    return {one: values[one] for one in DERIVED if vars(config)[one] == "auto"}
