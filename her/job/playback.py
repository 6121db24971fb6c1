"""Plays a stored policy on episodes that no training run or its evaluation has seen."""

from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from her.agent.policy import Policy
from her.base.errors import InputError
from her.base.seeding import Purpose, stream
from her.envs.check import inspect_task
from her.envs.episodes import Episode
from her.envs.task import Task, build_env
from her.training.evaluation import Evaluator


def play_stored_policy(
    policy: Policy,
    env_name: str,
    env_kwargs: dict[str, Any],
    episodes: int,
    seed: int,
    *,
    video: Path | None = None,
    window: bool = False,
) -> list[Episode]:
    with build_env(env_name, env_kwargs) as env:
        task = inspect_task(env, env_name, env_kwargs)
        render_modes = env.metadata.get("render_modes", ())
    if task.layout != policy.layout:
        raise InputError(
            f"The policy was trained on {policy.env_name} with {policy.layout}, "
            f"but {env_name} has {task.layout}."
        )
    with ExitStack() as cleanup:
        if video or window:
            mode = "rgb_array" if video else "human"
            if mode not in render_modes:
                raise InputError(f"{env_name} cannot be shown: it has no render mode {mode!r}.")
            evaluator = _watched(task, episodes, mode, video, cleanup)
        else:
            evaluator = cleanup.enter_context(closing(Evaluator(task, episodes)))
        return list(evaluator.play(policy, stream(seed, Purpose.SCORING)))


def _watched(
    task: Task, episodes: int, mode: str, video: Path | None, cleanup: ExitStack
) -> Evaluator:
    env = cleanup.enter_context(build_env(task.name, {**task.kwargs, "render_mode": mode}))
    if video:
        from her.envs.video import filmed

        env = cleanup.enter_context(filmed(env, video))
    return Evaluator(task, episodes, [env])
