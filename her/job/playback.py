"""Rolls out a stored policy on episodes that no training run or its evaluation has seen."""

from collections.abc import Generator
from contextlib import ExitStack
from dataclasses import replace
from itertools import cycle
from pathlib import Path

from her.agent.carrying import carried_over, unfit
from her.agent.policy import Policy
from her.base.arrays import Array
from her.base.errors import InputError
from her.base.ids import NO_TASK
from her.envs.episodes import Episode
from her.envs.playback.chosen_goals import ChosenGoals
from her.envs.scales import Endings, Scales
from her.envs.task import Task, shared_env
from her.training.evaluation import Evaluator


def on_its_task(
    policy: Policy, tolerance: list[float] | None, render_mode: str | None
) -> tuple[Policy, Task]:
    """The policy, carried over to the task that it names, and that task. It takes no step."""
    if policy.env_name == NO_TASK:
        raise InputError("The policy was learnt with no task. Name one with --env-name.")
    kwargs = policy.env_kwargs | ({"render_mode": render_mode} if render_mode else {})
    named, facts = (policy.env_name, kwargs, policy.env_wrappers), policy.facts
    cannot_show = f"{policy.env_name} cannot be shown: it has no render mode {render_mode!r}."
    try:
        with shared_env(*named, num_envs=1) as env:
            offered = getattr(env.observation_space, "spaces", ())
            keys = offered if policy.is_from_a_log else policy.layout.forms
            tolerance = tolerance or facts.get("goal_tolerance")
            task = Task.declared_by(env, *named, tolerance, keys, 1, policy.layout.image_axes)
            modes = env.metadata.get("render_modes", ())
    except InputError as error:
        if render_mode and "render_mode" in str(error):
            raise InputError(cannot_show) from error
        raise
    if render_mode and render_mode not in modes:
        raise InputError(cannot_show)
    # A log shows only the actions that were taken. Other bounds than a task's suggest other units.
    if task.layout != policy.layout and not policy.is_from_a_log:
        raise unfit(policy, task.layout, task.name)
    policy = carried_over(policy, task.layout, task.name)
    if not task.declares_horizon:
        task = replace(task, horizon=max(task.horizon, facts.get("task", {}).get("horizon", 0)))
    return policy, replace(
        task,
        layout=policy.layout,
        batch_rows=0,  # one episode at a time, so that each has a seed of its own
        scales=Scales(**facts.get("scales", {})),
        endings=Endings(**facts.get("endings", {})),
    )


def episodes_of(
    policy: Policy,
    task: Task,
    seeds: list[int],
    goals: Array | None,
    video: Path | None,
    *,
    films_failures_only: bool,
) -> Generator[Episode]:
    """One for each seed. The goals are taken in turn."""
    with ExitStack() as cleanup:
        env = cleanup.enter_context(task.opened())
        if goals is not None:
            env = ChosenGoals(env, task, cycle(goals))
        if video:
            from her.envs.playback.video import Filmed, video_of

            add_to_video = cleanup.enter_context(video_of(env := Filmed(env), video))
        for episode in Evaluator(task, [env], task.endings).roll_out(policy, seeds):
            if video and not (films_failures_only and episode.successes[-1]):
                add_to_video()
            yield episode
