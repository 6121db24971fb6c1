"""Scores a policy, with no noise, in environments of its own."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from fractions import Fraction
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from her.agent.policy import Policy
from her.agent.state import PolicyState
from her.base.arrays import Array
from her.envs.building.make import Env
from her.envs.episodes import Episode, run_episodes
from her.envs.reward_oracle import RewardOracle
from her.envs.scales import Endings
from her.envs.task import Task
from her.plugins.views import RunView
from her.replay.buffer import ReplayBuffer
from mpi_utils.world import World

LOCK_STEP_ENVS = 4
_STATES_AT_ONCE = 1024  # in all windows together, since each may have images
_SCALARS = (int, float, np.generic)
_MOST_ENTRIES_IN_A_TABLE = 16  # of an array in `info`; a larger one is an image or a whole state


class Evaluator:
    def __init__(self, task: Task, envs: list[Env], endings: Endings) -> None:
        self._task = task
        self._envs = envs
        self._endings = endings
        self._oracle = RewardOracle(task, envs[0])

    def roll_out(
        self, policy: Policy, seeds: list[int], rank: int = 0, ranks: int = 1
    ) -> Iterator[Episode]:
        """Roll out this rank's rounds of episodes. A round has the same bits on any rank."""
        size = self._task.batch_rows or len(self._envs)
        for first in range(rank * size, len(seeds), ranks * size):
            own_seeds = seeds[first : first + size]
            act = partial(_act, policy, policy.new_state(len(own_seeds)))
            for episode in run_episodes(self._task, self._envs, own_seeds, act):
                yield self._oracle.with_successes(episode, self._endings)

    def close(self) -> None:
        for env in self._envs:
            env.close()


def _act(policy: Policy, state: PolicyState | None, t: int, running: Array, states: Array) -> Array:
    return policy.act(states, state, running)


def measures_of(episode: Episode, task: Task) -> dict[str, float]:
    """Return the metrics of one episode, under the names that their means have in the log."""
    layout = task.layout
    states = episode.states
    measures = {
        "success_rate": float(episode.successes[-1]),
        "success_any": float(episode.successes.any()),
        "mean_return": float(episode.rewards.sum(dtype=np.float64)),
    }
    is_number = ~layout.is_image[layout.desired]
    if is_number.any():
        # The goal of the last step, which is not the one that it may have revealed.
        miss = states[-1, layout.achieved] - states[-2, layout.desired]
        measures["final_distance"] = float(np.linalg.norm(miss[is_number]))
    return measures | _info_measures(episode, most_entries=1)


def values_along(episode: Episode, run: RunView) -> Array:
    """Return the critic's value of each step, with its past and the actions that followed."""
    history = run.config.history
    if history == run.actions_per_row == 1:
        return run.values(episode.states[:-1], episode.actions)
    buffer = ReplayBuffer(run.layout, len(episode), len(episode), dtype=run.scales.dtype)
    buffer.add(episode.states, episode.actions)
    all_steps = buffer.steps_since(0)
    values = []
    at_once = math.ceil(_STATES_AT_ONCE / history)
    for first in range(0, len(episode), at_once):
        steps = all_steps[all_steps.t[first : first + at_once]]
        actions = steps.action_sequences(run.actions_per_row, steps.length).reshape(len(steps), -1)
        values.append(run.values(steps.states_at(steps.t), actions, steps))
    return np.concatenate(values)


def row_of(episode: Episode, task: Task) -> dict[str, float | None]:
    """Return what a table of episodes says of this one."""
    layout = task.layout
    measures = measures_of(episode, task)
    goal = episode.states[0, layout.desired][~layout.is_image[layout.desired]]
    return {
        "seed": episode.seed,
        **{f"goal_{entry}": value for entry, value in enumerate(goal.tolist())},
        "success": int(episode.successes[-1]),
        "return": measures["mean_return"],
        "length": len(episode),
        "final_distance": measures.get("final_distance"),
        **dict(_numbers_in(episode.reset_info, "reset_info", _MOST_ENTRIES_IN_A_TABLE)),
        **_info_measures(episode, _MOST_ENTRIES_IN_A_TABLE),
    }


def means_of(rows: Iterable[Mapping[str, float]], world: World | None = None) -> dict[str, float]:
    """Average each metric over the rows that have it, on all ranks. No row is kept."""
    totals: defaultdict[str, Fraction] = defaultdict(Fraction)
    counts: Counter[str] = Counter()
    for row in rows:
        counts.update(row.keys())
        for name, value in row.items():
            totals[name] += Fraction(value)  # exact, so that the order cannot matter
    all_totals: defaultdict[str, Fraction] = defaultdict(Fraction)
    all_counts: Counter[str] = Counter()
    for totals_of_rank, counts_of_rank in (world or World()).gather((totals, counts)):
        all_counts.update(counts_of_rank)
        for name, total in totals_of_rank.items():
            all_totals[name] += total
    names = sorted(all_totals, key=lambda name: name if name.startswith("info_") else "")
    return {name: float(all_totals[name] / all_counts[name]) for name in names}


def _info_measures(episode: Episode, most_entries: int) -> dict[str, float]:
    """For each number in the steps' `info`, its mean and its last value."""
    assert episode.infos is not None
    by_step = [dict(_numbers_in(info, "info", most_entries)) for info in episode.infos]
    names = dict.fromkeys(chain(*by_step))
    names.pop("info_is_success" if "info_is_success" in names else "info_success", None)
    measures = {}
    for name in names:
        values = [numbers[name] for numbers in by_step if name in numbers]
        is_constant = len(set(values)) == 1  # a mean could round a sampled mass
        measures[name] = values[0] if is_constant else math.fsum(values) / len(values)
        measures[f"{name}_final"] = values[-1]
    return measures


def _numbers_in(
    info: Mapping[str, Any], prefix: str, most_entries: int
) -> Iterator[tuple[str, float]]:
    """Yield the finite numbers by name. Those of an array have their index after its name."""
    for key, value in info.items():
        name = prefix + "_" + re.sub(r"\W+", "_", key.lower())
        if isinstance(value, list) and most_entries > 1:
            value = np.array(value) if all(isinstance(each, _SCALARS) for each in value) else None
        if isinstance(value, Mapping):
            yield from _numbers_in(value, name, most_entries)
        elif isinstance(value, (*_SCALARS, np.ndarray)) and np.size(value) <= most_entries:
            entries = np.ravel(value).tolist()
            for index, entry in enumerate(entries):
                if math.isfinite(entry):
                    yield (name if len(entries) == 1 else f"{name}_{index}"), float(entry)
