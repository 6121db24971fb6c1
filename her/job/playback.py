"""Plays a stored policy on episodes that no training run or its evaluation has seen."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from her.agent.policy import Policy
from her.base.arrays import Array
from her.base.errors import InputError
from her.envs.check import inspect_task
from her.envs.check_goals import check_goal_functions
from her.envs.chosen_goals import ChosenGoals
from her.envs.probing import random_episodes
from her.envs.task import build_env
from her.training.evaluation import Evaluator


@contextmanager
def evaluator_for(
    policy: Policy, episodes: int, goals: Array | None, video: Path | None, *, window: bool
) -> Iterator[Evaluator]:
    """On the task that the policy names. The goals are taken in turn."""
    name, kwargs, wrappers = policy.env_name, policy.env_kwargs, policy.env_wrappers
    with build_env(name, kwargs, wrappers) as env:
        task = inspect_task(env, name, kwargs, wrappers)
        render_modes = env.metadata.get("render_modes", ())
        if goals is not None or task.success_key is None:
            task = check_goal_functions(task, env, random_episodes(task, env))
    if task.layout != policy.layout:
        raise InputError(f"The policy has {policy.layout}, but {name} has {task.layout}.")
    with ExitStack() as cleanup:
        if video or window:
            if (mode := "rgb_array" if video else "human") not in render_modes:
                raise InputError(f"{name} cannot be shown: it has no render mode {mode!r}.")
            kwargs = {**kwargs, "render_mode": mode}
        env = cleanup.enter_context(build_env(name, kwargs, wrappers))
        if goals is not None:
            env = ChosenGoals(env, task, (goals[n % len(goals)] for n in range(episodes)))
        if video:
            from her.envs.video import filmed

            env = cleanup.enter_context(filmed(env, video))
        yield Evaluator(task, episodes, [env])
