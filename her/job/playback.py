"""Rolls out a stored policy on episodes that no training run or its evaluation has seen."""

from collections.abc import Generator
from contextlib import ExitStack
from dataclasses import replace
from itertools import cycle
from pathlib import Path
from typing import Any

from her.agent.carrying import actor_alone, carried_over, lacks_a_critics_entry, unfit
from her.agent.policy import Policy
from her.base.arrays import Array
from her.base.errors import InputError
from her.base.ids import NO_TASK
from her.envs.building.make import is_live
from her.envs.episodes import Episode
from her.envs.playback.chosen_goals import ChosenGoals
from her.envs.scales import Endings, Scales
from her.envs.task import Task, shared_env
from her.training.evaluation import Evaluator


def on_its_task(policy: Policy, tolerance: Any, render_mode: str | None) -> tuple[Policy, Task]:
    """The policy, carried over to the task that it names, and that task. It takes no step."""
    if policy.env_name == NO_TASK:
        raise InputError("The policy was learnt with no task. Name one with --env-name.")
    if tolerance is None:
        tolerance = policy.facts.get("goal_tolerance")
    task = _declared_task(policy, tolerance, render_mode)
    if lacks_a_critics_entry(task.layout, policy):
        policy = actor_alone(policy, task.layout.forms)
    facts = policy.facts
    # A log shows only the actions that were taken. Other bounds than a task's suggest other units.
    if task.layout != policy.layout and not policy.is_from_a_log:
        raise unfit(policy, task.layout, task.name)
    policy = carried_over(policy, task.layout, task.name)
    if not task.declares_horizon:
        trained_horizon = facts.get("task", {}).get("horizon", 0)
        task = replace(task, horizon=max(task.horizon, trained_horizon))
    task = replace(
        task,
        layout=policy.layout,
        batch_rows=0,  # Episodes run one at a time, so that each has a seed of its own.
        scales=Scales(**facts.get("scales", {})),
        endings=Endings(**facts.get("endings", {})),
    )
    return policy, task


def _declared_task(policy: Policy, tolerance: Any, render_mode: str | None) -> Task:
    """Build the task that the policy names, and check that it has the render mode."""
    name = policy.env_name
    wrappers = policy.env_wrappers
    kwargs = dict(policy.env_kwargs)
    if render_mode:
        kwargs["render_mode"] = render_mode
    cannot_show = f"{name} cannot be shown: it has no render mode {render_mode!r}."
    try:
        with shared_env(name, kwargs, wrappers, num_envs=1) as env:
            offered = getattr(env.observation_space, "spaces", ())
            keys = offered if policy.is_from_a_log else policy.layout.forms
            image_axes = policy.layout.image_axes
            task = Task.declared_by(env, name, kwargs, wrappers, tolerance, keys, 1, image_axes)
            modes = env.metadata.get("render_modes", ())
    except InputError as error:
        if render_mode and "render_mode" in str(error) and not is_live(name):
            raise InputError(cannot_show) from error
        raise
    if render_mode and render_mode not in modes:
        raise InputError(cannot_show)
    return task


def episodes_of(
    policy: Policy,
    task: Task,
    seeds: list[int],
    goals: Array | None,
    video: Path | None,
    *,
    films_failures_only: bool,
) -> Generator[Episode]:
    """Yield an episode for each seed. The goals are taken in turn."""
    with ExitStack() as cleanup:
        env = cleanup.enter_context(task.opened())
        if goals is not None:
            env = ChosenGoals(env, task, cycle(goals))
        if video:
            from her.envs.playback.video import Filmed, video_of

            env = Filmed(env)
            add_to_video = cleanup.enter_context(video_of(env, video))
        evaluator = Evaluator(task, [env], task.endings)
        for episode in evaluator.roll_out(policy, seeds):
            if video and not (films_failures_only and episode.successes[-1]):
                add_to_video()
            yield episode
