"""Plays episodes in several environments in lock-step, with one policy call a step for all."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from her.base.arrays import Array
from her.base.errors import NonFiniteError
from her.envs.goal_functions import plain_info
from her.envs.make import Env
from her.envs.task import Task

# From the step number, the episodes still running and their states, to their actions in [-1, 1].
Act = Callable[[int, list[int], Array], Array]


@dataclass(frozen=True)
class Episode:
    """T steps, and the T + 1 states around them."""

    states: Array
    actions: Array
    rewards: Array
    successes: Array
    terminated: bool  # by the task; a time limit is no termination
    infos: Array | None = None
    seed: int = 0  # of its reset
    residuals: Array | None = None  # of its rewards: the part that owes nothing to the goal
    chosen_goal: Array | None = None  # what it pursued, if a plugin replaced the task's goal

    def __len__(self) -> int:
        return len(self.actions)


def run_episodes(
    task: Task, envs: Sequence[Env], seeds: Sequence[int], act: Act, *, keep_infos: bool = False
) -> list[Episode]:
    """One episode for each seed, each in an environment of its own."""
    count, layout = len(seeds), task.layout
    states = np.empty((task.horizon + 1, count, layout.state_size))
    actions = np.empty((task.horizon, count, layout.action_size), np.float32)
    rewards = np.zeros((task.horizon, count), np.float32)
    successes = np.zeros((task.horizon, count), bool)
    infos = np.empty((task.horizon, count), object) if keep_infos or task.reads_info else None
    lengths, terminations = [task.horizon] * count, [False] * count
    action_type = envs[0].action_space.dtype

    for index, seed in enumerate(seeds):
        states[0, index] = layout.state_of(envs[index].reset(seed=seed)[0])
    running = list(range(count))
    for t in range(task.horizon):
        actions[t, running] = act(t, running, _finite(states[t, running], task, "observation"))
        chosen = _finite(actions[t, running], task, "action from the policy")
        commands = layout.to_env_units(chosen).astype(action_type)
        for index, command in zip(running.copy(), commands, strict=True):
            observation, reward, terminated, truncated, info = envs[index].step(command)
            states[t + 1, index] = layout.state_of(observation)
            rewards[t, index : index + 1] = reward
            successes[t, index : index + 1] = info.get(task.success_key or "", False)
            if infos is not None:
                infos[t, index] = plain_info(info)
            if terminated or truncated:
                lengths[index], terminations[index] = t + 1, bool(terminated)
                running.remove(index)
        if not running:
            break

    episodes = [
        Episode(
            states=_finite(states[: length + 1, index].copy(), task, "observation"),
            actions=actions[:length, index].copy(),
            rewards=_finite(rewards[:length, index].copy(), task, "reward"),
            successes=successes[:length, index].copy(),
            terminated=terminations[index],
            infos=None if infos is None else infos[:length, index].copy(),
            seed=seeds[index],
        )
        for index, length in enumerate(lengths)
    ]
    if task.success_key is None and task.reward_style:
        for env, episode in zip(envs, episodes, strict=False):
            judge_success(task, env, episode)
    return episodes


def judge_success(task: Task, env: Env, episode: Episode) -> None:
    """For a task that reports none: a step succeeds if it earns what the goal itself would."""
    achieved, goals = (
        episode.states[1:, task.layout.achieved],
        episode.states[:-1, task.layout.desired],
    )
    earned, most = (task.rewards(env, one, goals, episode.infos) for one in (achieved, goals))
    episode.successes[:] = earned >= most


def _finite(values: Array, task: Task, what: str) -> Array:
    if not np.isfinite(values).all():
        raise NonFiniteError(f"NaN or infinity in an episode of {task.name}: in the {what}.")
    return values
