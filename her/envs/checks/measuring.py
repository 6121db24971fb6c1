"""Measures a task's scales on random episodes."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from her.base.arrays import Array
from her.envs.episodes import Episode
from her.envs.reward_oracle import Pairs, RewardOracle
from her.envs.scales import UNNOTICED, Scales
from her.envs.task import Task

# The fractions of a goal's tolerance that the paper's constants are on Fetch.
_FLOOR_PER_TOLERANCE, _MOVE_PER_TOLERANCE = 1 / 5, 1 / 50
_REST_PER_TOLERANCE = 1 / 1000
_FARTHEST_FOR_FLOAT32 = 1000  # spreads from 0; there it still resolves a ten-thousandth of one
_MOST_LEVELS_OF_A_SPARSE_REWARD = 16
_NOTICED_FRACTION_OF_A_UNIT = 0.25
_TRIED_OFFSETS = 2.0 ** np.arange(-24, 24, 0.5)  # in spreads
_MOST_TRIED_ENTRIES = 64  # of a wider goal, the others take the median of these


def measure_scales(task: Task, oracle: RewardOracle, episodes: list[Episode]) -> Scales:
    layout, states = task.layout, np.concatenate([episode.states for episode in episodes])
    states[:, layout.is_image] = 0
    centres = np.median(states, axis=0)
    spreads = (states - centres).std(axis=0)
    # Either goal may stand in the place of the desired one.
    goals = np.concatenate([states[:, layout.achieved], states[:, layout.desired]])
    spreads[layout.desired] = (goals - goals[0]).std(axis=0)

    pairs = Pairs.of(episodes, layout)
    hit, miss, unit = _usual_rewards(oracle, pairs)
    # One step's info serves all, so that only the goals vary. It is not that of a crash.
    lines = pairs.in_hindsight().take(slice(None, None, 8))
    usual_info = Pairs.of([max(episodes, key=len)], layout).take([0] * len(lines.achieved)).infos
    lines = lines._replace(infos=usual_info)
    offsets, rewards = oracle.rewards_on_the_way(lines)
    levels = np.unique(rewards)
    if 2 < len(levels) <= _MOST_LEVELS_OF_A_SPARSE_REWARD:  # it rewards each part of a goal
        unit = float(np.median(np.diff(levels)))
    scales = Scales(
        reward=float(f"{unit:.3g}"),
        goal_reward=hit,
        goal_is_absorbing=True,
        hit_and_miss=(hit, miss) if len(levels) <= 2 and hit > miss else None,
        is_dense=len(levels) > _MOST_LEVELS_OF_A_SPARSE_REWARD,
        centres=tuple(centres.tolist()),
        spreads=tuple(spreads.tolist()),
    )
    if layout.has_goal_image:
        return scales

    if task.tolerance:
        tolerances = np.resize(task.tolerance, layout.goal_size)
    else:
        least = _NOTICED_FRACTION_OF_A_UNIT * unit
        is_noticed = np.maximum.accumulate(abs(rewards - rewards[:, :1]) >= least, axis=1)
        widest = abs(offsets[~is_noticed]).max(axis=0)
        tolerances = _tolerances(oracle, lines, least, spreads[layout.desired], widest)
    counts, finest, floors = tolerances < UNNOTICED, spreads.copy(), np.zeros(len(spreads))
    floors[layout.desired] = _FLOOR_PER_TOLERANCE * tolerances * counts
    for entry in (layout.achieved, layout.desired):
        finest[entry] = np.where(counts, tolerances, spreads[entry])

    min_move, idle_entries, pace = _motion(task, episodes, tolerances)
    width = np.linalg.norm(spreads[layout.desired] / tolerances)
    return replace(
        scales,
        floors=tuple(floors.tolist()),
        needs_float64=bool((abs(centres) + spreads > _FARTHEST_FOR_FLOAT32 * finest).any()),
        tolerances=tuple(tolerances.tolist()),
        min_move=tuple(min_move.tolist()),
        idle_entries=tuple(idle_entries.tolist()),
        steps_to_cross=round(float(width / pace), 1) if pace else Scales.steps_to_cross,
    )


def _motion(task: Task, episodes: list[Episode], tolerances: Array) -> tuple[Array, Array, float]:
    """The least move of each entry, the entries that must first be set in motion, as an object's
    must, and the tolerances that a step crosses if there are none."""
    pairs = Pairs.of(episodes, task.layout)
    paths = [episode.states[:, task.layout.achieved] for episode in episodes]
    moves = abs(np.concatenate([np.diff(path, axis=0) for path in paths]))
    move = np.median(moves, axis=0)
    drift = np.median(abs(np.concatenate([path[1:] - path[0] for path in paths])), axis=0)
    is_noise = drift <= np.minimum(2 * move, _FLOOR_PER_TOLERANCE * tolerances)  # it gets nowhere
    rests = is_noise | (move <= _REST_PER_TOLERANCE * tolerances)
    idle_entries = np.flatnonzero(rests & (abs(pairs.desired - pairs.achieved) > tolerances).any(0))
    min_move = _MOVE_PER_TOLERANCE * tolerances
    if len(idle_entries):
        return np.where(rests, np.maximum(min_move, 6 * move), UNNOTICED), idle_entries, 0
    return min_move, idle_entries, float(np.median(np.linalg.norm(moves / tolerances, axis=1)))


def _usual_rewards(oracle: RewardOracle, pairs: Pairs) -> tuple[float, float, float]:
    """The reward of a step that reaches its goal, of one that does not, and the gap."""
    hits = oracle.rewards(pairs.achieved, pairs.achieved, pairs.infos)
    for goals in (pairs.desired, pairs.achieved[::-1]):
        misses = oracle.rewards(pairs.achieved, goals, pairs.infos)
        if (differs := hits != misses).any():
            columns = hits[differs], misses[differs], abs(hits - misses)[differs]
            hit, miss, gap = np.median(columns, axis=1).tolist()
            return hit, miss, gap
    return 0.0, 0.0, float(abs(hits).max()) or 1.0


def _tolerances(
    oracle: RewardOracle, lines: Pairs, least: float, spreads: Array, widest: Array
) -> Array:
    """For each entry, the least miss that the reward notices when only that entry changes.

    `widest` is what it overlooks between real goals. That is the better measure where an entry
    cannot change alone, as in a unit quaternion, or counts on one side only.
    """
    bases = np.concatenate([lines.achieved[:2], lines.desired[:2]]).repeat(len(_TRIED_OFFSETS), 0)
    infos = lines.take([0] * len(bases)).infos
    hits, alone = oracle.rewards(bases, bases, infos), np.full(len(spreads), UNNOTICED)
    tried = np.linspace(0, len(spreads) - 1, min(len(spreads), _MOST_TRIED_ENTRIES), dtype=int)
    for entry, spread in zip(tried, spreads[tried], strict=True):
        sizes = np.resize((spread or spreads.max() or 1) * _TRIED_OFFSETS, len(bases))
        for sign in (1, -1):
            goals = bases.copy()
            goals[:, entry] += sign * sizes
            # These goals are made up, and the task's own code may reject them in any way.
            with suppress(Exception), np.errstate(all="ignore"):
                is_noticed = abs(oracle.rewards(bases, goals, infos) - hits) >= least
                alone[entry] = sizes[is_noticed].min(initial=alone[entry])
    if (alone == UNNOTICED).all():
        return np.where(spreads > 0, _FLOOR_PER_TOLERANCE * spreads, UNNOTICED)
    alone[np.setdiff1d(np.arange(len(spreads)), tried)] = np.median(alone[alone < UNNOTICED])
    return np.asarray(np.maximum(alone, widest))
