"""`her check`: drives a task into its walls and at its goal, and reports what it finds."""

from collections.abc import Iterator
from typing import NamedTuple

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

_LONGEST_EPISODE, _STEERED_EPISODES = 200, 6
_MOVE_THE_REST = "Move all of the reward that depends on the goal into compute_reward."


class Finding(NamedTuple):
    verdict: str  # ok, note or FAIL
    topic: str
    text: str


def examine(task: Task, env: Env) -> Iterator[Finding]:
    """Yield findings about a task that has passed the start-up check."""
    oracle, at_random = (
        RewardOracle(task, env),
        [random_episode(task, env, n) for n in (3, 2, 1, 0)],
    )
    has_changed = watch_answers(oracle, at_random[-1])
    episodes, has_ever_changed = at_random.copy(), False
    for episode in _on_purpose(task.cut_to(_LONGEST_EPISODE), env, at_random):
        episodes.append(episode)
        has_ever_changed |= has_changed()
    if has_ever_changed:
        refuse_live_state(task, env, has_changed)
        yield Finding("note", "reward", "It changes over time. Replay uses its latest form.")
    episodes = [oracle.with_successes(episode, task.endings) for episode in episodes]

    reached = sum(one.successes.any() for one in episodes)

    def finding(topic: str, text: str, advice: str, *, is_fine: object) -> Finding:
        return Finding("ok" if is_fine else "note", topic, text if is_fine else f"{text} {advice}")

    yield finding(
        "horizon",
        f"An episode lasts up to {task.horizon} steps.",
        f"The task declares no limit: give {SET_HORIZON}.",
        is_fine=task.declares_horizon,
    )
    yield finding(
        "success",
        f"{reached} of {len(episodes)} episodes reached the goal.",
        "None said so: set info['is_success'], or declare goal_tolerance.",
        is_fine=task.tolerance or any(one.reports_success for one in episodes),
    )
    if task.scales.tolerances:
        yield finding(
            "tolerance",
            f"By entry, it is {', '.join(f'{one:.2g}' for one in task.scales.tolerances)}.",
            "That was measured. If it is wrong, declare goal_tolerance or give --goal-tolerance.",
            is_fine=task.tolerance,
        )
    yield finding(
        "rewards",
        f"compute_reward {'may read' if oracle.reads_info else 'does not read'} info.",
        "It fails or errs on batches, so it gets single rows, which is slower.",
        is_fine=oracle.rewards.takes_batches,
    )
    yield finding(
        "set_goal",
        f"The task {'can' if goal_setter(env) else 'cannot'} be given a goal.",
        "For `her eval --goals`, and for a surer check of the rewards, define set_goal(goal).",
        is_fine=goal_setter(env),
    )
    yield from _endings(oracle, episodes)
    yield from _goal_in_the_observation(task, episodes)
    yield _residuals(oracle, env, episodes)


def _on_purpose(task: Task, env: Env, at_random: list[Episode]) -> Iterator[Episode]:
    layout, rng = task.layout, np.random.default_rng(0)
    held = rng.choice([-1, 1], layout.action_size) * rng.uniform(0.7, 1, layout.action_size)
    for seed, action in enumerate((held, -held)):
        yield roll_out(task, env, seed, np.tile(action, (task.horizon, 1)))

    # A linear fit of what an action does to the achieved goal, inverted.
    moves = np.concatenate([np.diff(one.states[:, layout.achieved], axis=0) for one in at_random])
    units = np.where(moves.any(axis=0), abs(moves).max(axis=0), np.inf)
    effects = np.linalg.lstsq(np.concatenate([one.actions for one in at_random]), moves / units)[0]
    steering = np.linalg.pinv(effects, rtol=0.01)

    def seek(_t: int, _running: Array, states: Array) -> Array:
        offsets = (states[:, layout.desired] - states[:, layout.achieved]) / units
        actions: Array = offsets @ steering + rng.normal(0, 0.05, layout.action_size)
        return actions.clip(-1, 1)

    for seed in range(_STEERED_EPISODES):
        yield from run_episodes(task, [env], [seed], seek)


def _endings(oracle: RewardOracle, episodes: list[Episode]) -> Iterator[Finding]:
    ended = [one for one in episodes if one.terminated]
    successes = sum(not one.has_failed for one in ended)
    text = f"{successes} episodes terminated in success, and {len(ended) - successes} in failure."
    yield Finding("ok", "endings", text)
    steps = Pairs.of(episodes, oracle.task.layout)
    goes_on = np.concatenate([np.arange(len(one)) < len(one) - one.terminated for one in episodes])
    if oracle.terminations and (count := oracle.terminations(*steps)[goes_on].sum()):
        yield Finding(
            "FAIL",
            "endings",
            f"compute_terminated is true on {count:.0f} of {goes_on.sum()} steps that went on. "
            "Unless sensor noise explains that, make it agree with step.",
        )


def _goal_in_the_observation(task: Task, episodes: list[Episode]) -> Iterator[Finding]:
    if copies := goal_copies(task.layout, episodes, fewest_values=2):
        yield Finding(
            "FAIL",
            "observation",
            f"Its entries {list(copies)} show the desired goal, which hindsight cannot replace "
            "there. Leave them out, as GoalWrapper's `observation` does.",
        )


def _residuals(oracle: RewardOracle, env: Env, episodes: list[Episode]) -> Finding:
    """What `step` gives beyond `compute_reward` stays with its step, so it must ignore the goal."""
    task, residuals = oracle.task, oracle.residuals_of(*episodes)
    if not residuals.any():
        return Finding("ok", "step", "It gives the reward of compute_reward.")
    text = f"It gives {residuals.min():.3g} to {residuals.max():.3g} beyond compute_reward."
    if task.replays and goal_setter(env) and not task.layout.has_goal_image:
        first = episodes[0]
        goal = first.states[(len(first) + 1) // 2, task.layout.achieved]
        second = roll_out(task, ChosenGoals(env, task, [goal]), first.seed, first.actions)
        changes = oracle.residuals_of(second) - oracle.residuals_of(first)[: len(second)]
        if abs(changes).max() > task.scales.reward / 10:  # beyond what sensor noise would do
            proof = f"Under another goal, that changes by up to {abs(changes).max():.3g}."
            return Finding("FAIL", "step", f"{text} {proof} {_MOVE_THE_REST}")
        return Finding("ok", "step", f"{text} That does not depend on the goal.")
    successes = np.concatenate([one.successes for one in episodes])
    if successes.any() and not successes.all():
        at_goal, elsewhere = residuals[successes].mean(), residuals[~successes].mean()
        text += f" The mean is {at_goal:.3g} at the goal, and {elsewhere:.3g} elsewhere."
    return Finding("note", "step", f"{text} A penalty for a crash is fine. {_MOVE_THE_REST}")
