"""`--init-from`: a new run takes the networks, their inputs and the scales of an earlier one."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import torch

from her.agent.inputs import Inputs
from her.agent.policy import Policy
from her.base.arrays import Array
from her.base.errors import InputError
from her.base.files import user_path
from her.base.ids import is_from_the_paper
from her.base.notices import notice
from her.config.settings import Config
from her.envs.checks.repeating import with_instances
from her.envs.scales import Scales
from her.envs.task import Task
from her.job.task_facts import checked_task, declared_task
from her.plugins.plugin import Plugin
from her.store.checkpoint import has_checkpoint
from her.store.folder import holds_run
from her.store.manifest import read_manifest
from her.store.policy_file import read_policy
from her.store.sources import task_key
from her.store.stored_networks import read_networks
from her.training.replica import Replica

# Values travel one step back from the goal in about 1 / (1 - polyak) cycles.
_STEPS_OF_VALUE_BEFORE_THE_ACTOR_LEARNS = 10


@dataclass
class InheritedInputs(Plugin):
    """The weights mean something only for the inputs that they were trained on."""

    taken: tuple[int, ...]
    differences: tuple[tuple[int, int], ...]
    clip: float | None = None

    def inputs(self, inputs: Inputs) -> Inputs:
        return Inputs(self.taken, self.differences, self.clip or inputs.clip)


def inherit(config: Config) -> tuple[Config, Task, dict[str, Any]]:
    """The config with the source's architecture, the task with its scales, and its inputs."""
    path = user_path(config.init_from or "")
    source = read_policy(path, config.env_name, config.env_kwargs)
    facts = source.facts
    config = replace(config, clip_range=source.normalizer.clip, actor_keys=source.keys)
    if holds_run(path):
        earlier, facts = read_manifest(path)
        taken = ("hidden_sizes", "layer_norm", "metric_features", "critic_keys")
        config = replace(config, **{name: getattr(earlier, name) for name in taken})
    elif not source.own_actor:
        *hidden, _ = (len(one) for one in source.actor.parameters() if one.ndim == 1)
        layer_norm = getattr(getattr(source.actor, "duelling", config), "layer_norm", False)
        config = replace(config, hidden_sizes=tuple(hidden), layer_norm=layer_norm)
    task = _task_as_stored(config, source, facts)
    if facts.get("scales", {}).get("centres"):
        config = replace(config, measure_units=config.measure_units or is_from_the_paper(task.name))
    inputs = source.inputs
    return (
        config,
        task,
        {
            "taken": inputs.columns + inputs.images,
            "differences": inputs.differences,
            "clip": inputs.clip,
        },
    )


def _task_as_stored(config: Config, source: Policy, facts: Mapping[str, Any]) -> Task:
    """Describe the task without a step, unless it is one of the paper's, which are simulated."""
    task = declared_task(config, list(source.layout.forms))
    scales = Scales(**facts.get("scales", {}))
    sizes = [(x.observation_size, x.goal_size, x.action_size) for x in (source.layout, task.layout)]
    if sizes[0] != sizes[1]:
        raise InputError(
            f"{config.init_from} has an observation, a goal and an action of the sizes {sizes[0]}, "
            f"but {config.env_name} has {sizes[1]}. Train this task without --init-from."
        )
    theirs, own = ((x.image_shapes, x.discrete_actions) for x in (source.layout, task.layout))
    if theirs != own:
        raise InputError(
            f"{config.init_from} has other images or discrete actions than {config.env_name}. "
            "Train this task without --init-from."
        )
    stored = facts.get("task", {})
    if stored.get("name") == task_key(config):
        task = replace(task, instances=stored["instances"], replays=stored["replays"])
    elif is_from_the_paper(task.name) and not task.wrappers:
        task = checked_task(config)
        scales = scales if scales.tolerances else task.scales
    else:
        task = with_instances(task, may_step=False)
    if task.tolerance:
        scales = replace(scales, tolerances=tuple(np.resize(task.tolerance, sizes[0][1]).tolist()))
    horizon = task.horizon if task.declares_horizon else max(task.horizon, stored.get("horizon", 0))
    scales = replace(scales, needs_float64=source.normalizer.mean.dtype == np.float64)
    return replace(task, scales=scales, horizon=horizon)


def warm_start(replica: Replica, path: Path) -> None:
    """Load the stored networks. The optimiser, the buffers and the counters start afresh."""
    learner, config = replica.learner, replica.run.config
    model = replica.model
    weights, targets = (
        {name: one.cpu().numpy() for name, one in networks.state_dict().items()}
        for networks in (model.trained, model.targets)
    )
    if has_checkpoint(path):
        stored = read_networks(path)
        for own, theirs in ((weights, stored.weights), (targets, stored.targets)):
            for network in {_network_of(name) for name in theirs} & set(model.trained):
                own |= _fitting(network, own, theirs, path)
        replica.normalizer.load_state_dict(stored.normalizer)
    else:
        if path.is_dir():
            notice(f"{path} has no checkpoint, so only its policy is taken.")
        copies = copy.deepcopy(model.acting)
        policy = read_policy(
            path, config.env_name, config.env_kwargs, lambda name, *_: copies[name]
        )
        theirs = {f"actor.{name}": x.numpy() for name, x in policy.actor.state_dict().items()}
        if not policy.own_actor and not replica.policy.own_actor:
            # A policy file has no rows for SAC's deviations, which follow those of the means.
            for name in list(theirs)[-2:]:
                if name in weights and weights[name].shape[1:] == theirs[name].shape[1:]:
                    theirs[name] = np.concatenate(
                        [theirs[name], weights[name][len(theirs[name]) :]]
                    )
        if policy.encoder is not None:
            theirs |= {
                f"encoder.{name}": x.numpy() for name, x in policy.encoder.state_dict().items()
            }
        for own, network in product((weights, targets), copies):
            own |= _fitting(network, own, theirs, path)
        replica.normalizer.start_from(policy.normalizer)
        if "critic" in model.trained:
            # A critic that knows nothing would undo the actor within a few cycles.
            cycles = round(_STEPS_OF_VALUE_BEFORE_THE_ACTOR_LEARNS / (1 - config.polyak))
            learner.actor_frozen_for = cycles * int(config.n_batches)
            notice(
                f"The critic starts afresh, so the actor is frozen for the first {cycles} cycles."
            )
    with model.editing():
        for networks, arrays in ((model.trained, weights), (model.targets, targets)):
            networks.load_state_dict({name: torch.tensor(one) for name, one in arrays.items()})


def _fitting(
    network: str, own: Mapping[str, Array], theirs: Mapping[str, Array], path: Path
) -> dict[str, Array]:
    needed, found = (
        {name: one.shape for name, one in side.items() if _network_of(name) == network}
        for side in (own, theirs)
    )
    if needed != found:
        widths = [
            [shape[0] for shape in side.values() if len(shape) == 2] for side in (found, needed)
        ]
        raise InputError(
            f"The {network} of {path} has layers of the widths {widths[0]}, and this run's "
            f"{widths[1]}. Give its algorithm and plugins. From a policy file, "
            "only the actor is taken."
        )
    return {name: theirs[name] for name in needed}


def _network_of(weight: str) -> str:
    return weight.partition(".")[0]
