"""Rolls out a stored policy on episodes that no training run or its evaluation has seen."""

from collections.abc import Generator
from contextlib import ExitStack
from dataclasses import replace
from itertools import cycle
from pathlib import Path

from her.agent.policy import Policy
from her.base.arrays import Array
from her.base.errors import InputError
from her.base.ids import NO_TASK
from her.envs.endings import Endings
from her.envs.episodes import Episode
from her.envs.playback.chosen_goals import ChosenGoals
from her.envs.scales import Scales
from her.envs.task import Task, build_env
from her.training.evaluation import Evaluator


def task_of(policy: Policy, tolerance: list[float] | None, render_mode: str | None) -> Task:
    """The task that the policy names, with what its run had found out. It takes no step."""
    named, facts = (policy.env_name, policy.env_kwargs, policy.env_wrappers), policy.facts
    if policy.env_name == NO_TASK:
        raise InputError("The policy was learnt with no task. Name one with --env-name.")
    with build_env(*named, num_envs=1) as env:
        task = Task.declared_by(
            env, *named, tolerance or facts.get("goal_tolerance"), policy.layout.forms, 1
        )
        if render_mode and render_mode not in env.metadata.get("render_modes", ()):
            raise InputError(f"{task.name} cannot be shown: it has no render mode {render_mode!r}.")
    if facts.get("task", {}).get("name", "").startswith(f"{NO_TASK} "):  # its bounds are the data's
        bounds = {"action_low": policy.layout.action_low, "action_high": policy.layout.action_high}
        is_alike = task.layout.action_size == policy.layout.action_size
        task = replace(task, layout=replace(task.layout, **bounds)) if is_alike else task  # type: ignore[arg-type]
    if task.layout != policy.layout:
        raise InputError(f"The policy has {policy.layout}, but {task.name} has {task.layout}.")
    if not task.declares_horizon:
        task = replace(task, horizon=max(task.horizon, facts.get("task", {}).get("horizon", 0)))
    return replace(
        task,
        batch_rows=0,  # one episode at a time, so that each has a seed of its own
        kwargs=task.kwargs | ({"render_mode": render_mode} if render_mode else {}),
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
        env = cleanup.enter_context(task.build())
        if goals is not None:
            env = ChosenGoals(env, task, cycle(goals))
        if video:
            from her.envs.playback.video import Filmed, video_of

            add_to_video = cleanup.enter_context(video_of(env := Filmed(env), video))
        for episode in Evaluator(task, [env], task.endings).roll_out(policy, seeds):
            if video and not (films_failures_only and episode.successes[-1]):
                add_to_video()
            yield episode
