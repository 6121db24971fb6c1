"""Measures a task's scales on random episodes."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from her.base.arrays import Array
from her.envs.episodes import Episode
from her.envs.reward_oracle import Pairs, RewardOracle
from her.envs.scales import UNNOTICED, Scales
from her.envs.spaces.layout import Layout
from her.envs.task import Task

# The fractions of a goal's tolerance that the paper's constants are on Fetch.
_FLOOR_PER_TOLERANCE = 1 / 5
_MOVE_PER_TOLERANCE = 1 / 50
_REST_PER_TOLERANCE = 1 / 1000
_FARTHEST_FOR_FLOAT32 = 1000  # spreads from 0; there it still resolves a ten-thousandth of one
_MOST_LEVELS_OF_A_SPARSE_REWARD = 16
_NOTICED_FRACTION_OF_A_UNIT = 0.25
_TRIED_OFFSETS = 2.0 ** np.arange(-24, 24, 0.5)  # in spreads
_MOST_TRIED_ENTRIES = 64  # of a wider goal, the others take the median of these


def measure_scales(task: Task, oracle: RewardOracle, episodes: list[Episode]) -> Scales:
    layout = task.layout
    centres, spreads = _centres_and_spreads(layout, episodes)

    pairs = Pairs.of(episodes, layout)
    hit, miss, unit = _usual_rewards(oracle, pairs)
    probes = _pairs_to_probe(pairs, episodes, layout)
    offsets, rewards = oracle.rewards_on_the_way(probes)
    levels = np.unique(rewards)
    if 2 < len(levels) <= _MOST_LEVELS_OF_A_SPARSE_REWARD:  # it rewards each part of a goal
        unit = float(np.median(np.diff(levels)))
    is_binary = len(levels) <= 2 and hit > miss
    scales = Scales(
        reward=float(f"{unit:.3g}"),
        goal_reward=hit,
        goal_is_absorbing=True,
        hit_and_miss=(hit, miss) if is_binary else None,
        is_dense=len(levels) > _MOST_LEVELS_OF_A_SPARSE_REWARD,
        centres=tuple(centres.tolist()),
        spreads=tuple(spreads.tolist()),
    )
    if layout.has_goal_image:
        return scales

    goal_spreads = spreads[layout.desired]
    if task.tolerance:
        tolerances = np.resize(task.tolerance, layout.goal_size)
    else:
        least_change = _NOTICED_FRACTION_OF_A_UNIT * unit
        widest = _widest_unnoticed_offsets(offsets, rewards, least_change)
        tolerances = _tolerances(oracle, probes, least_change, goal_spreads, widest)

    floors = np.zeros(len(spreads))
    is_rewarded = tolerances < UNNOTICED
    floors[layout.desired] = np.where(is_rewarded, _FLOOR_PER_TOLERANCE * tolerances, 0)
    min_move, idle_entries, pace = _motion(task, episodes, tolerances)
    width = np.linalg.norm(goal_spreads / tolerances)
    return replace(
        scales,
        floors=tuple(floors.tolist()),
        needs_float64=_needs_float64(layout, centres, spreads, tolerances),
        tolerances=tuple(tolerances.tolist()),
        min_move=tuple(min_move.tolist()),
        idle_entries=tuple(idle_entries.tolist()),
        steps_to_cross=round(float(width / pace), 1) if pace else Scales.steps_to_cross,
    )


def _centres_and_spreads(layout: Layout, episodes: list[Episode]) -> tuple[Array, Array]:
    """The median and the standard deviation of each entry of a state."""
    states = np.concatenate([episode.states for episode in episodes])
    states[:, layout.is_image] = 0
    centres = np.median(states, axis=0)
    spreads = (states - centres).std(axis=0)
    # Either goal may stand in the place of the desired one.
    goals = np.concatenate([states[:, layout.achieved], states[:, layout.desired]])
    spreads[layout.desired] = (goals - goals[0]).std(axis=0)
    return centres, spreads


def _pairs_to_probe(pairs: Pairs, episodes: list[Episode], layout: Layout) -> Pairs:
    """Some hindsight pairs, all with the info of one step, so that only the goals vary."""
    probes = pairs.in_hindsight().take(slice(None, None, 8))
    # The first step of the longest episode is unlikely to be a crash.
    longest = max(episodes, key=len)
    first_step_repeated = [0] * len(probes.achieved)
    usual_infos = Pairs.of([longest], layout).take(first_step_repeated).infos
    return probes._replace(infos=usual_infos)


def _widest_unnoticed_offsets(offsets: Array, rewards: Array, least_change: float) -> Array:
    """For each entry, the largest offset on the way to any goal before the reward changes."""
    has_changed = abs(rewards - rewards[:, :1]) >= least_change
    is_noticed = np.maximum.accumulate(has_changed, axis=1)
    widest: Array = abs(offsets[~is_noticed]).max(axis=0)
    return widest


def _needs_float64(layout: Layout, centres: Array, spreads: Array, tolerances: Array) -> bool:
    """Whether some entry lies too far from 0 for float32 to resolve the changes that matter."""
    finest = spreads.copy()
    for goal in (layout.achieved, layout.desired):
        finest[goal] = np.where(tolerances < UNNOTICED, tolerances, spreads[goal])
    return bool((abs(centres) + spreads > _FARTHEST_FOR_FLOAT32 * finest).any())


def _motion(task: Task, episodes: list[Episode], tolerances: Array) -> tuple[Array, Array, float]:
    """How random actions move the achieved goal.

    Returns the least move that counts for each entry; the entries that must first be set in
    motion, as an object's must; and, if there are none, how many tolerances a step crosses.
    """
    paths = [episode.states[:, task.layout.achieved] for episode in episodes]
    moves = abs(np.concatenate([np.diff(path, axis=0) for path in paths]))
    drifts = abs(np.concatenate([path[1:] - path[0] for path in paths]))
    usual_move = np.median(moves, axis=0)
    usual_drift = np.median(drifts, axis=0)
    # An entry that moves and gets nowhere is only noisy.
    is_noise = usual_drift <= np.minimum(2 * usual_move, _FLOOR_PER_TOLERANCE * tolerances)
    is_at_rest = is_noise | (usual_move <= _REST_PER_TOLERANCE * tolerances)

    pairs = Pairs.of(episodes, task.layout)
    must_move = (abs(pairs.desired - pairs.achieved) > tolerances).any(axis=0)
    idle_entries = np.flatnonzero(is_at_rest & must_move)
    min_move = _MOVE_PER_TOLERANCE * tolerances
    if len(idle_entries):
        beyond_noise = np.maximum(min_move, 6 * usual_move)
        return np.where(is_at_rest, beyond_noise, UNNOTICED), idle_entries, 0
    pace = np.median(np.linalg.norm(moves / tolerances, axis=1))
    return min_move, idle_entries, float(pace)


def _usual_rewards(oracle: RewardOracle, pairs: Pairs) -> tuple[float, float, float]:
    """The reward of a step that reaches its goal, of one that does not, and the gap."""
    hits = oracle.rewards(pairs.achieved, pairs.achieved, pairs.infos)
    for goals in (pairs.desired, pairs.achieved[::-1]):
        misses = oracle.rewards(pairs.achieved, goals, pairs.infos)
        differs = hits != misses
        if differs.any():
            gaps = abs(hits - misses)
            samples = [hits[differs], misses[differs], gaps[differs]]
            hit, miss, gap = np.median(samples, axis=1).tolist()
            return hit, miss, gap
    largest = float(abs(hits).max())
    return 0.0, 0.0, largest or 1.0


def _tolerances(
    oracle: RewardOracle, probes: Pairs, least_change: float, spreads: Array, widest: Array
) -> Array:
    """For each entry, the least miss that the reward notices when only that entry changes.

    `widest` is what it overlooks between real goals. That is the better measure where an entry
    cannot change alone, as in a unit quaternion, or counts on one side only.
    """
    real_goals = np.concatenate([probes.achieved[:2], probes.desired[:2]])
    achieved = real_goals.repeat(len(_TRIED_OFFSETS), axis=0)
    infos = probes.take([0] * len(achieved)).infos
    hits = oracle.rewards(achieved, achieved, infos)

    goal_size = len(spreads)
    least_misses = np.full(goal_size, UNNOTICED)
    tried = np.linspace(0, goal_size - 1, min(goal_size, _MOST_TRIED_ENTRIES), dtype=int)
    for entry in tried:
        spread = spreads[entry] or spreads.max() or 1
        misses = np.resize(spread * _TRIED_OFFSETS, len(achieved))
        for sign in (1, -1):
            goals = achieved.copy()
            goals[:, entry] += sign * misses
            # These goals are made up, and the task's own code may reject them in any way.
            with suppress(Exception), np.errstate(all="ignore"):
                is_noticed = abs(oracle.rewards(achieved, goals, infos) - hits) >= least_change
                least_misses[entry] = misses[is_noticed].min(initial=least_misses[entry])

    if (least_misses == UNNOTICED).all():
        return np.where(spreads > 0, _FLOOR_PER_TOLERANCE * spreads, UNNOTICED)
    untried = np.setdiff1d(np.arange(goal_size), tried)
    least_misses[untried] = np.median(least_misses[least_misses < UNNOTICED])
    return np.asarray(np.maximum(least_misses, widest))
