"""`--init-from`: a new run starts with the policy of an earlier one, and learns the rest anew.

It takes the critic too where that still means the same.
"""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from her.agent.carrying import actor_alone, carried_over, columns_on, lacks_a_critics_entry, unfit
from her.agent.inputs import Inputs
from her.agent.policy import Policy
from her.agent.restricted import Restricted, unrestricted
from her.base.errors import InputError, notice
from her.base.files import user_path
from her.base.ids import is_from_the_paper
from her.base.imports import name_in
from her.config.settings import FETCH, Config, changed_in, preset_values
from her.envs.checks.repeating import with_instances
from her.envs.checks.resting import check_at_rest
from her.envs.scales import BY_COLUMN, Scales
from her.envs.spaces.layout import Layout
from her.envs.task import Task, shared_env
from her.job.task_facts import checked_task, declared_task
from her.plugins.built_in.listing import specs_for
from her.plugins.plugin import Plugin
from her.store.folder import holds_run
from her.store.manifest import read_manifest
from her.store.policy_file import read_policy
from her.store.sources import task_key
from her.store.stored_networks import StoredNetworks, current_networks
from her.training.replica import Replica

# Values travel one step back from the goal in about 1 / (1 - polyak) cycles.
_STEPS_OF_VALUE_BEFORE_THE_ACTOR_LEARNS = 10
_FIRST_DEVIATION = 0.2  # of a sampling actor whose source has none
_START_ANEW = "Train this task without --init-from."
Weights = dict[str, Tensor]


@dataclass
class InheritedInputs(Plugin):
    """The weights mean something only for the inputs that they were trained on."""

    taken: tuple[int, ...]
    differences: tuple[tuple[int, int], ...]
    clip: float | None = None

    def inputs(self, inputs: Inputs) -> Inputs:
        return Inputs(self.taken, self.differences, self.clip or inputs.clip)

    def state_dict(self) -> dict[str, Any]:
        return {}  # config.json has them


def inherit(config: Config) -> tuple[Config, Task, dict[str, Any]]:
    """The config with the source's architecture, the task with its scales, and its inputs."""
    path = user_path(config.init_from or "")
    source = read_policy(path, config.env_name, config.env_kwargs)
    earlier, facts = read_manifest(path) if holds_run(path) else (None, source.facts)
    with shared_env(
        config.env_name, config.env_kwargs, config.env_wrappers, config.num_envs
    ) as env:
        all_keys = getattr(env.observation_space, "spaces", ())
    task = declared_task(config, all_keys, source.layout.image_axes)
    if lacks_a_critics_entry(task.layout, source):
        source = actor_alone(source, task.layout.forms)
        facts = facts | {"scales": source.facts["scales"]}
        earlier = earlier and replace(earlier, critic_keys=source.keys)
    try:
        columns = columns_on(task.layout, source, task.name)
        carried = carried_over(source, task.layout, task.name)
        if carried.layout != task.layout:  # the task has further choices
            raise unfit(source, task.layout, task.name)
    except InputError as error:
        raise InputError(f"With --init-from: {error} {_START_ANEW}") from error
    if carried.layout.action_range:
        low, high = carried.layout.action_range
        notice(
            f"The actions stay those of {path}, from {[*low]} to {[*high]}, and are clipped "
            f"to the bounds of {task.name}."
        )

    task = _task_as_stored(config, replace(task, layout=carried.layout), source, facts, columns)
    config = _with_keys_of(source, earlier, columns, config, task)
    config = _with_layers_of(source, earlier, config)
    config = _with_history_of(source, config)
    if earlier and _critic_from(path, config, task.scales, task.layout):
        config = replace(config, metric_features=earlier.metric_features)
    if facts.get("scales", {}).get("centres"):
        config = replace(config, measure_units=config.measure_units or is_from_the_paper(task.name))
    if task.is_single and not (config.dataset or _asks_for_random_actions(config)):
        notice(
            f"{task.name} may be a robot, so no action is uniformly random. To ask for some, give "
            f"--random-eps another value than the preset's {config.random_eps}."
        )
        config = replace(config, random_eps=0.0)
    inputs = carried.inputs
    taken = inputs.columns + inputs.images
    return config, task, {"taken": taken, "differences": inputs.differences, "clip": inputs.clip}


def _asks_for_random_actions(config: Config) -> bool:
    unasked = ["auto", Config.random_eps]
    if changed_in(config, FETCH) and is_from_the_paper(config.env_name):
        unasked.append(preset_values("fast", config.env_name)["random_eps"])
    return config.random_eps not in unasked


def _with_layers_of(source: Policy, earlier: Config | None, config: Config) -> Config:
    config = replace(config, clip_range=source.normalizer.clip)
    if earlier:
        return replace(config, hidden_sizes=earlier.hidden_sizes, layer_norm=earlier.layer_norm)
    if source.own_actor:
        return config
    *hidden, _ = (len(bias) for bias in source.actor.parameters() if bias.ndim == 1)
    layer_norm = getattr(getattr(source.actor, "duelling", config), "layer_norm", False)
    return replace(config, hidden_sizes=tuple(hidden), layer_norm=layer_norm)


def _with_history_of(source: Policy, config: Config) -> Config:
    history = source.inputs.history
    length = history.length if history else 1
    if config.history not in (None, length):
        raise InputError(
            f"The networks of {config.init_from} have --history {length}, and a warm start keeps "
            f"their inputs. Drop --history {config.history}, or train without --init-from."
        )
    if source.inputs.has_memory and not source.own_memory:
        config = replace(config, memory="gru")
    has_memory = any(spec.has("memory") for spec in specs_for(config))
    if has_memory and not source.inputs.has_memory:
        raise InputError(f"{config.init_from} has no memory, and this run has. {_START_ANEW}")
    if source.own_memory and (not has_memory or config.memory == "gru"):
        plugin = source.own_memory["plugin"]
        raise InputError(f"The memory of {config.init_from} needs --plugins {plugin}.")
    return replace(config, history=length) if history else config


def _with_keys_of(
    source: Policy, earlier: Config | None, columns: list[int], config: Config, task: Task
) -> Config:
    """Let each network see what the source's saw, and refuse a flag or a task that wants more."""
    layout = task.layout
    stored = source.layout
    read = {column for pair in source.inputs.sources for column in pair}
    in_use = [name for name, leaf in stored.leaves.items() if read & {*leaf.columns}]
    critic_keys: Sequence[str] | None = source.keys  # a Q network is its own critic
    if earlier:
        critic_keys = earlier.critic_keys
    elif source.keys and not hasattr(source.actor, "duelling"):
        critic_keys = in_use
    for setting, keys in (("actor_keys", source.keys), ("critic_keys", critic_keys)):
        saw = {columns[old] for old in stored.columns_of(keys)}
        asked = getattr(config, setting) or task.declared_keys.get(setting)
        seen = [name for name, leaf in layout.leaves.items() if saw & {*leaf.columns}]
        if asked is None and keys is not None:
            config = replace(config, **{setting: tuple(keys if earlier else seen)})  # type: ignore[arg-type]
            continue
        differing = layout.columns_of(asked) ^ saw
        if setting == "critic_keys" and not earlier and keys is not None:
            # A policy file shows only which entries either network has read.
            actors = {columns[old] for old in stored.columns_of(source.keys)}
            goals = layout.columns_of(["achieved_goal", "desired_goal"])
            differing -= actors | goals
        names = [name for name, leaf in layout.leaves.items() if differing & {*leaf.columns}]
        if names:
            flag = f"--{setting.replace('_', '-')} {' '.join(seen)}"
            raise InputError(
                f"The networks of {config.init_from} differ from this run's in whether they see "
                f"{', '.join(names)}, and a warm start keeps their inputs. Give {flag}, or train "
                "without --init-from."
            )
    return config


def _task_as_stored(
    config: Config, task: Task, source: Policy, facts: dict[str, Any], columns: list[int]
) -> Task:
    """Describe the task without a step, unless it is one of the paper's, which are simulated."""
    stored = facts.get("task", {})
    scales = _moved(Scales(**facts.get("scales", {})), columns, task.layout.state_size)
    task = replace(task, scales=scales, image_bytes=stored.get("image_bytes", 0))
    if stored.get("name", "").startswith(f"{name_in(config.env_name)} "):
        task = replace(task, residual_range=stored.get("residual_range", task.residual_range))
    if stored.get("name") == task_key(config) and not task.is_single:
        task = replace(task, instances=stored["instances"], replays=stored["replays"])
    elif is_from_the_paper(task.name) and not (task.wrappers or task.is_single):
        checked = checked_task(config)
        scales = scales if scales.tolerances else checked.scales
        task = replace(checked, layout=task.layout, scales=scales)
    else:
        task = with_instances(task, may_step=False)
    with task.opened() as env:
        task = check_at_rest(task, env)

    scales = replace(
        task.scales,
        needs_float64=source.normalizer.mean.dtype == np.float64,
        network_format=source.network_format,
    )
    if task.tolerance:
        tolerances = np.resize(task.tolerance, task.layout.goal_size)
        scales = replace(scales, tolerances=tuple(tolerances.tolist()))
    horizon = task.horizon if task.declares_horizon else max(task.horizon, stored.get("horizon", 0))
    return replace(task, scales=scales, horizon=horizon)


def _moved(scales: Scales, columns: list[int], size: int) -> Scales:
    """The scales of a state in which each column has moved to the given one."""
    moved: dict[str, Any] = {}
    for name in BY_COLUMN:
        values = getattr(scales, name)
        if np.size(values) > 1:
            by_column = np.zeros(size)
            by_column[columns] = values
            moved[name] = tuple(by_column.tolist())
    return replace(scales, **moved)


def _critic_from(
    path: Path, config: Config, scales: Scales, layout: Layout
) -> StoredNetworks | None:
    """The source's checkpoint, if its values hold in the new run."""
    stored = current_networks(path)
    if not stored or lacks_a_critics_entry(layout, stored.policy):
        return None
    # Offline, a critic is never corrected about actions that the data lack, and an actor that
    # is free to leave the data would seek out its errors.
    leaves_the_data = stored.config.dataset and not config.dataset
    return None if leaves_the_data or stored.scales.is_dense != scales.is_dense else stored


def warm_start(replica: Replica, path: Path) -> bool:
    """Load the stored networks, and return whether the checkpoint's were among them."""
    model = replica.model
    config = replica.run.config.stored
    stored = _critic_from(path, config, replica.run.scales, replica.run.layout)
    policy = _source_for(replica, path)
    taken = set()
    with model.editing():
        for name in model.trained if stored else ():
            assert stored
            if _load(model.trained[name], _part(stored.weights, name)):
                _load(model.targets[name], _part(stored.targets, name))
                taken.add(name)
        # The actor is that of the policy file, which `her eval` scores, in the place of both.
        for name in model.acting:
            weights = getattr(policy, name).state_dict()
            if name == "actor" and not (policy.own_actor or replica.policy.own_actor):
                weights = _with_deviations(weights, model.trained[name], is_known=name in taken)
            if not (_load(model.trained[name], weights) and _load(model.targets[name], weights)):
                raise InputError(
                    f"The {name} of {path} has layers of the widths {_widths(weights)}, and this "
                    f"run's {_widths(model.trained[name].state_dict())}. Give the algorithm and "
                    "the plugins that built it."
                )
    replica.normalizer.start_from(policy.normalizer)
    if config.waypoints:
        replica.planner.inherit(policy.waypoints)
    elif policy.waypoints:
        notice(
            f"{path} steers by waypoints, and this run does not. Add --waypoints auto to keep them."
        )
    if "critic" in model.trained and "critic" not in taken:
        # A critic that knows nothing would undo the actor within a few cycles.
        cycles = round(_STEPS_OF_VALUE_BEFORE_THE_ACTOR_LEARNS / (1 - config.polyak))
        replica.learner.actor_frozen_for = cycles * int(config.n_batches)
        notice(f"The critic starts afresh, so the actor is frozen for the first {cycles} cycles.")
    return bool(taken)


def _source_for(replica: Replica, path: Path) -> Policy:
    """The stored policy. For a network from a user's code, a copy of this run's stands in."""
    config = replica.run.config
    layout = replica.run.layout
    copies = copy.deepcopy(replica.model.acting)
    keys = read_policy(path, config.env_name, config.env_kwargs).keys

    def build(name: str, _: Any, stored: Layout, inputs: Inputs) -> nn.Module:
        if name != "actor":
            return copies[name]
        return Restricted.to_keys(unrestricted(copies[name]), inputs, stored, keys)

    policy = read_policy(path, config.env_name, config.env_kwargs, build)
    return actor_alone(policy, layout.forms) if lacks_a_critics_entry(layout, policy) else policy


def _with_deviations(weights: Weights, actor: nn.Module, *, is_known: bool) -> Weights:
    """A policy file has no rows for SAC's log deviations, which follow those of the means."""
    own = actor.state_dict()
    weights = dict(weights)
    for name, first in zip(list(weights)[-2:], (0.0, math.log(_FIRST_DEVIATION)), strict=True):
        means = weights[name]
        if name in own and own[name].shape == (2 * len(means), *means.shape[1:]):
            deviations = (
                own[name][len(means) :].cpu() if is_known else torch.full_like(means, first)
            )
            weights[name] = torch.cat([means, deviations])
    return weights


def _part(weights: dict[str, Any], network: str) -> Weights:
    own = (name for name in weights if name.startswith(f"{network}."))
    return {name.partition(".")[2]: torch.tensor(weights[name]) for name in own}


def _load(network: nn.Module, weights: Weights) -> bool:
    """Load the weights if they fit, and return whether they did."""
    own = network.state_dict()
    has_each = all(name in weights and weights[name].shape == own[name].shape for name in own)
    fits = has_each and _widths(own) == _widths(weights)
    if fits:
        network.load_state_dict({name: weights[name] for name in own})
    return fits


def _widths(weights: Weights) -> list[int]:
    return sorted(len(matrix) for matrix in weights.values() if matrix.ndim == 2)
