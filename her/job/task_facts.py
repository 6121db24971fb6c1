"""Where the facts about a run's task come from: the start-up check, or what a run has stored."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from her.base.arrays import State
from her.base.errors import InputError
from her.config.settings import Config
from her.envs.checks.repeating import with_instances
from her.envs.checks.startup import check_task
from her.envs.endings import Endings
from her.envs.scales import Scales
from her.envs.task import Task, build_env
from her.store.manifest import read_manifest
from her.store.migrations import completed_facts
from her.store.sources import task_key


def declared_task(config: Config, keys: list[str] | None = None) -> Task:
    """Describe the task without a step. `keys` are the entries that stored networks read."""
    named = config.env_name, config.env_kwargs, config.env_wrappers
    with closing(build_env(*named, config.num_envs)) as env:
        return Task.declared_by(env, *named, config.goal_tolerance, keys, config.num_envs)


def checked_task(config: Config) -> Task:
    named = config.env_name, config.env_kwargs, config.env_wrappers
    with build_env(*named, config.num_envs) as env:
        task = Task.declared_by(env, *named, config.goal_tolerance, num_envs=config.num_envs)
        task = check_task(task, env)
    return with_instances(task)


def facts_of(task: Task, config: Config) -> State:
    """What config.json and a policy file keep of the task."""
    outline = {
        "name": task_key(config),
        "keys": list(task.layout.forms),
        "spaces": task.layout.as_stored(),
        "horizon": task.horizon,
        "instances": task.instances,
        "replays": task.replays,
        "sees_achieved_goal": task.sees_achieved_goal,
    }
    return {"task": outline, "scales": vars(task.scales), "endings": task.endings.seen()}


def resumed_task(config: Config, folder: Path) -> tuple[Task, dict[str, Any] | None]:
    """The task as the run had it, and the run's inputs if its settings alone do not give them."""
    facts = completed_facts(folder, *read_manifest(folder))
    stored = facts["task"]
    task = declared_task(config, stored["keys"])
    now = {"spaces": task.layout.as_stored(), "horizon": task.declares_horizon and task.horizon}
    for name, value in now.items():
        if value and stored.get(name, value) != value:
            raise InputError(
                f"{task.name} has changed since {folder} was trained: its {name} went from "
                f"{stored[name]} to {value}. The replay buffer holds the old task, so start a new "
                f"run with --init-from {folder}."
            )
    known = ("horizon", "instances", "replays", "sees_achieved_goal")
    task = replace(task, **{name: stored[name] for name in known if name in stored})
    task = replace(
        task, scales=Scales(**facts["scales"]), endings=Endings(**facts.get("endings", {}))
    )
    return task if "instances" in stored else with_instances(task), facts["inherited_inputs"]
