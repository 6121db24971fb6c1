"""The start-up check: a few random episodes, which refuse a task only on proof."""

import pickle
from contextlib import suppress
from dataclasses import replace

from her.base.errors import notice, warn
from her.envs.building.make import Env
from her.envs.checks.goal_copies import VALUES_FOR_A_PROOF, goal_copies
from her.envs.checks.measuring import measure_scales
from her.envs.checks.rewards import check_rewards, most_random_steps
from her.envs.reward_oracle import MissingInfoError, Pairs, RewardOracle
from her.envs.scales import Endings
from her.envs.task import DEFAULT_HORIZON, SET_HORIZON, Task

_LONGEST_WAIT_FOR_AN_END = 10_000
_MEMORY_PER_PICKLED_BYTE = 3
_MEMORY_PER_PIXEL = 1.15


def check_task(task: Task, env: Env) -> Task:
    """The declared task with its scales, and with what else the random episodes show."""
    if task.is_single:
        notice(f"The start-up check now takes up to {most_random_steps(task)} random steps.")
    oracle, episodes = check_rewards(task, env)
    if not task.declares_horizon:
        if not task.is_single:  # a robot is spared thousands of steps
            task = replace(task, horizon=_horizon_that_cuts_nothing_seen(task, env))
        notice(
            f"{task.name} declares no time limit, so an episode that it does not end is cut at "
            f"{task.horizon} steps. Declare one with {SET_HORIZON}."
        )
    oracle.task = task = replace(task, scales=measure_scales(task, oracle, episodes))

    endings = Endings()
    pairs = Pairs.of(episodes, task.layout)
    rewards = oracle.rewards(*pairs)
    oracle.learn_endings(endings, rewards, episodes, judged=False)
    episodes = [oracle.with_successes(episode, endings) for episode in episodes]
    oracle.learn_endings(endings, rewards, episodes)

    if all(episode.successes[0] for episode in episodes):
        warn(f"Every episode of {task.name} that was tried is solved from its first step.")
    has_reported = any(episode.reports_success for episode in episodes)
    if task.scales.is_dense and not (task.tolerance or has_reported):
        notice(
            f"{task.name} has a dense reward, and has not reported success yet. Until it does, an "
            "episode succeeds only if it terminates with a higher reward than any step that went "
            "on. To say what counts, set info['is_success'] or give --goal-tolerance."
        )
    planes = {id(plane): plane.nbytes for episode in episodes for plane in episode.planes}
    residuals = oracle.residuals_of(*episodes)
    return replace(
        with_needs_of_info(task, oracle, pairs),
        image_bytes=round(_MEMORY_PER_PIXEL * sum(planes.values()) / len(pairs.achieved)),
        endings=endings,
        residual_range=(float(residuals.min(initial=0)), float(residuals.max(initial=0))),
        goal_copies=goal_copies(task.layout, episodes, VALUES_FOR_A_PROOF),
    )


def with_needs_of_info(task: Task, oracle: RewardOracle, pairs: Pairs) -> Task:
    """The task, knowing the memory that its `info` takes, and whether its rewards need that."""
    assert pairs.infos is not None
    largest = max(len(pickle.dumps(info)) for info in pairs.infos)
    task = replace(task, info_bytes=oracle.reads_info * _MEMORY_PER_PICKLED_BYTE * largest)
    without_info = pairs.in_hindsight()._replace(infos=None)
    with suppress(MissingInfoError):
        for function in filter(None, (oracle.rewards, oracle.terminations)):
            function(*without_info)
        return task
    return replace(task, needs_info=True)


def _horizon_that_cuts_nothing_seen(task: Task, env: Env) -> int:
    """A short episode proves nothing. A long one that the task ends shows that it limits itself."""
    env.reset(seed=0)
    env.action_space.seed(0)
    for length in range(1, _LONGEST_WAIT_FOR_AN_END):
        if any(env.step(env.action_space.sample())[2:4]):
            return _LONGEST_WAIT_FOR_AN_END if length > DEFAULT_HORIZON else DEFAULT_HORIZON
    return DEFAULT_HORIZON
