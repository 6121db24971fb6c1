"""`her check`: drives a task into its walls and at its goal, and reports what it finds."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from her.base.arrays import Array
from her.envs.building.make import Env
from her.envs.checks.goal_copies import goal_copies
from her.envs.checks.rewards import refuse_live_state, watch_answers
from her.envs.checks.rollouts import random_episode, roll_out
from her.envs.episodes import Episode, run_episodes
from her.envs.playback.chosen_goals import ChosenGoals, goal_setter
from her.envs.reward_oracle import Pairs, RewardOracle
from her.envs.task import SET_HORIZON, Task

_LONGEST_EPISODE = 200
_STEERED_EPISODES = 6
_MOVE_THE_REST = "Move all of the reward that depends on the goal into compute_reward."


class Finding(NamedTuple):
    verdict: str  # ok, note or FAIL
    topic: str
    text: str


def examine(task: Task, env: Env) -> Iterator[Finding]:
    """Yield findings about a task that has passed the start-up check."""
    oracle = RewardOracle(task, env)
    at_random = [random_episode(task, env, number) for number in (3, 2, 1, 0)]
    has_changed = watch_answers(oracle, at_random[-1])
    episodes = at_random.copy()
    has_ever_changed = False
    for episode in _on_purpose(task.cut_to(_LONGEST_EPISODE), env, at_random):
        episodes.append(episode)
        has_ever_changed |= has_changed()
    if has_ever_changed:
        refuse_live_state(task, env, has_changed)
        yield Finding("note", "reward", "It changes over time. Replay uses its latest form.")
    episodes = [oracle.with_successes(episode, task.endings) for episode in episodes]

    yield from _declarations(task, episodes)
    yield from _goal_functions(oracle, env)
    yield from _endings(oracle, episodes)
    yield from _goal_in_the_observation(task, episodes)
    yield _residuals(oracle, env, episodes)


def _ok_or_note(topic: str, text: str, advice: str, *, is_fine: object) -> Finding:
    if is_fine:
        return Finding("ok", topic, text)
    return Finding("note", topic, f"{text} {advice}")


def _declarations(task: Task, episodes: list[Episode]) -> Iterator[Finding]:
    """Whether the task states its horizon, its successes and its tolerance."""
    yield _ok_or_note(
        "horizon",
        f"An episode lasts up to {task.horizon} steps.",
        f"The task declares no limit: give {SET_HORIZON}.",
        is_fine=task.declares_horizon,
    )
    reached = sum(episode.successes.any() for episode in episodes)
    yield _ok_or_note(
        "success",
        f"{reached} of {len(episodes)} episodes reached the goal.",
        "None said so: set info['is_success'], or declare goal_tolerance.",
        is_fine=task.tolerance or any(episode.reports_success for episode in episodes),
    )
    if task.scales.tolerances:
        tolerances = ", ".join(f"{tolerance:.2g}" for tolerance in task.scales.tolerances)
        yield _ok_or_note(
            "tolerance",
            f"By entry, it is {tolerances}.",
            "That was measured. If it is wrong, declare goal_tolerance or give --goal-tolerance.",
            is_fine=task.tolerance,
        )


def _goal_functions(oracle: RewardOracle, env: Env) -> Iterator[Finding]:
    """What `compute_reward` takes, and whether there is a `set_goal`."""
    yield _ok_or_note(
        "rewards",
        f"compute_reward {'may read' if oracle.reads_info else 'does not read'} info.",
        "It fails or errs on batches, so it gets single rows, which is slower.",
        is_fine=oracle.rewards.takes_batches,
    )
    set_goal = goal_setter(env)
    yield _ok_or_note(
        "set_goal",
        f"The task {'can' if set_goal else 'cannot'} be given a goal.",
        "For `her eval --goals`, and for a surer check of the rewards, define set_goal(goal).",
        is_fine=set_goal,
    )


def _on_purpose(task: Task, env: Env, at_random: list[Episode]) -> Iterator[Episode]:
    """Two episodes that hold one action, to meet the walls, and some that steer to the goal."""
    layout = task.layout
    rng = np.random.default_rng(0)
    signs = rng.choice([-1, 1], layout.action_size)
    held_action = signs * rng.uniform(0.7, 1, layout.action_size)
    for seed, action in enumerate((held_action, -held_action)):
        yield roll_out(task, env, seed, np.tile(action, (task.horizon, 1)))

    # To steer, fit a linear model of what an action does to the achieved goal, and invert it.
    paths = [episode.states[:, layout.achieved] for episode in at_random]
    moves = np.concatenate([np.diff(path, axis=0) for path in paths])
    random_actions = np.concatenate([episode.actions for episode in at_random])
    units = np.where(moves.any(axis=0), abs(moves).max(axis=0), np.inf)
    effects = np.linalg.lstsq(random_actions, moves / units)[0]
    steering = np.linalg.pinv(effects, rtol=0.01)

    def seek(_t: int, _running: Array, states: Array) -> Array:
        offsets = (states[:, layout.desired] - states[:, layout.achieved]) / units
        actions: Array = offsets @ steering + rng.normal(0, 0.05, layout.action_size)
        return actions.clip(-1, 1)

    for seed in range(_STEERED_EPISODES):
        yield from run_episodes(task, [env], [seed], seek)


def _endings(oracle: RewardOracle, episodes: list[Episode]) -> Iterator[Finding]:
    ended = [episode for episode in episodes if episode.terminated]
    successes = sum(not episode.has_failed for episode in ended)
    failures = len(ended) - successes
    text = f"{successes} episodes terminated in success, and {failures} in failure."
    yield Finding("ok", "endings", text)

    if not oracle.terminations:
        return
    steps = Pairs.of(episodes, oracle.task.layout)
    goes_on = np.concatenate([_steps_that_go_on(episode) for episode in episodes])
    false_endings = oracle.terminations(*steps)[goes_on].sum()
    if false_endings:
        yield Finding(
            "FAIL",
            "endings",
            f"compute_terminated is true on {false_endings:.0f} of {goes_on.sum()} steps that "
            "went on. Unless sensor noise explains that, make it agree with step.",
        )


def _steps_that_go_on(episode: Episode) -> Array:
    goes_on = np.ones(len(episode), bool)
    if episode.terminated:
        goes_on[-1:] = False
    return goes_on


def _goal_in_the_observation(task: Task, episodes: list[Episode]) -> Iterator[Finding]:
    copies = goal_copies(task.layout, episodes, fewest_values=2)
    if copies:
        yield Finding(
            "FAIL",
            "observation",
            f"Its entries {list(copies)} show the desired goal, which hindsight cannot replace "
            "there. Leave them out, as GoalWrapper's `observation` does.",
        )


def _residuals(oracle: RewardOracle, env: Env, episodes: list[Episode]) -> Finding:
    """What `step` gives beyond `compute_reward` stays with its step, so it must ignore the goal."""
    task = oracle.task
    residuals = oracle.residuals_of(*episodes)
    if not residuals.any():
        return Finding("ok", "step", "It gives the reward of compute_reward.")
    text = f"It gives {residuals.min():.3g} to {residuals.max():.3g} beyond compute_reward."
    if task.replays and goal_setter(env) and not task.layout.has_goal_image:
        change = _change_under_another_goal(oracle, env, episodes[0])
        if change > task.scales.reward / 10:  # beyond what sensor noise would do
            proof = f"Under another goal, that changes by up to {change:.3g}."
            return Finding("FAIL", "step", f"{text} {proof} {_MOVE_THE_REST}")
        return Finding("ok", "step", f"{text} That does not depend on the goal.")
    successes = np.concatenate([episode.successes for episode in episodes])
    if successes.any() and not successes.all():
        at_goal = residuals[successes].mean()
        elsewhere = residuals[~successes].mean()
        text += f" The mean is {at_goal:.3g} at the goal, and {elsewhere:.3g} elsewhere."
    return Finding("note", "step", f"{text} A penalty for a crash is fine. {_MOVE_THE_REST}")


def _change_under_another_goal(oracle: RewardOracle, env: Env, episode: Episode) -> Any:
    """Replay an episode with its own midpoint as the goal. Return a residual's largest change."""
    task = oracle.task
    midpoint = episode.states[(len(episode) + 1) // 2, task.layout.achieved]
    replay = roll_out(task, ChosenGoals(env, task, [midpoint]), episode.seed, episode.actions)
    changes = oracle.residuals_of(replay) - oracle.residuals_of(episode)[: len(replay)]
    return abs(changes).max()
