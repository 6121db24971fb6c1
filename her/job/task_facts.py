"""Where the facts about a run's task come from: the start-up check, or what a run has stored."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

from her.base.arrays import State
from her.base.errors import InputError
from her.config.settings import Config
from her.envs.building.sharing import kept_open
from her.envs.checks.repeating import with_instances
from her.envs.checks.startup import check_task
from her.envs.scales import Endings, Scales
from her.envs.task import Task, shared_env
from her.store.manifest import read_manifest
from her.store.old_facts import completed_facts
from her.store.sources import task_key

_STORED = (
    *("horizon", "instances", "replays", "sees_achieved_goal"),
    *("residual_range", "info_bytes", "image_bytes"),
)


def declared_task(
    config: Config, keys: Collection[str] | None = None, image_axes: State | None = None
) -> Task:
    """Describe the task without a step. Stored networks give its `keys` and their `image_axes`."""
    named = config.env_name, config.env_kwargs, config.env_wrappers
    words = config.image_axes | (image_axes or {})
    with shared_env(*named, config.num_envs) as env:
        task = Task.declared_by(env, *named, config.goal_tolerance, keys, config.num_envs, words)
    if task.is_single or config.single_instance:
        return replace(task, is_single=True, instances="one")
    return task


def checked_task(config: Config) -> Task:
    with kept_open():
        task = declared_task(config)
        with task.opened() as env:
            task = check_task(task, env)
        return with_instances(task)


def facts_of(task: Task, config: Config) -> State:
    """What config.json and a policy file keep of the task."""
    outline = {
        "name": task_key(config),
        "keys": list(task.layout.forms),
        "spaces": task.layout.as_stored(),
        "image_axes": task.layout.image_axes,
        "action_range": task.layout.action_range,
        **{name: getattr(task, name) for name in _STORED},
    }
    return {"task": outline, "scales": vars(task.scales), "endings": task.endings.seen()}


def resumed_task(config: Config, folder: Path) -> tuple[Task, dict[str, Any] | None]:
    """The task as the run had it, and the run's inputs if its settings alone do not give them."""
    facts = completed_facts(folder, *read_manifest(folder))
    stored = facts["task"]
    task = declared_task(config, stored["keys"], stored["image_axes"])
    now = {"spaces": task.layout.as_stored(), "horizon": task.declares_horizon and task.horizon}
    for name, value in now.items():
        if value and stored.get(name, value) != value:
            raise InputError(
                f"{task.name} has changed since {folder} was trained: its {name} went from "
                f"{stored[name]} to {value}. The replay buffer holds the old task, so start a new "
                f"run with --init-from {folder}."
            )
    known = {name: stored[name] for name in _STORED if name in stored}
    if task.is_single:  # it may have been declared so only now
        known |= {"instances": "one", "replays": False}
    if stored.get("action_range"):
        known["layout"] = task.layout.acting_between(stored["action_range"])
    task = replace(task, **known)
    task = replace(
        task, scales=Scales(**facts["scales"]), endings=Endings(**facts.get("endings", {}))
    )
    return task if "instances" in stored else with_instances(task), facts["inherited_inputs"]
