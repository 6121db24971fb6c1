"""The workers of one rank, acting and sampling together."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from her.agent.algorithms import algorithm_of
from her.agent.losses import Batch
from her.agent.policy import Policy
from her.base.arrays import Array
from her.config.settings import Config, workers_of
from her.envs.episodes import Episode, run_episodes
from her.envs.make import Env
from her.envs.task import Task
from her.plugins.strategy import Context
from her.replay.buffer import ReplayBuffer
from her.training.batching import draw_batches
from her.training.worker import Worker
from mpi_utils.reduce import gather_by_worker
from mpi_utils.world import World

# Buffers and normalisers stand still during a cycle's updates, so many batches are drawn at once.
_ROWS_PER_DRAW = 2048


class Collected(NamedTuple):
    """Counts of one cycle, over all workers."""

    steps: int
    episodes: int
    successes: int
    goals_moved: int


class Team:
    def __init__(
        self,
        config: Config,
        task: Task,
        world: World,
        policy: Policy,
        context: Context,
        demos: ReplayBuffer | None,
    ) -> None:
        self._config, self._task, self._world, self._policy = config, task, world, policy
        self.workers = [
            Worker(index, config, task, context, demos) for index in world.share(workers_of(config))
        ]
        # A group shares its calls to the networks. That is faster, but the last bits of a row
        # depend on the rows around it, so in exact mode each worker is a group of its own.
        self._groups = [[worker] for worker in self.workers] if config.exact else [self.workers]
        self._is_soft = algorithm_of(config).is_soft
        self._return_bounds = (-math.inf, math.inf)
        self._n_unreached = 0

    def collect(self) -> Collected:
        """Each worker plays and stores its episodes; then all ranks pool their statistics."""
        played = [episodes for group in self._groups for episodes in self._play(group)]
        reports = [self._store(*pair) for pair in zip(self.workers, played, strict=True)]
        table = gather_by_worker(self._world, workers_of(self._config), reports)
        counts, ranges, sums = np.split(
            table,
            np.cumsum([len(Collected._fields), len(self.workers[0].reward_range.as_row())]),
            1,
        )
        self._policy.normalizer.add(sums.sum(axis=0))
        for worker in self.workers:
            worker.reward_range.merge(ranges)
        gamma, clip = self._config.gamma, self._config.clip_return
        if self._is_soft and clip == "auto":
            clip = "none"  # its values hold entropy too, which the rewards do not bound
        self._return_bounds = self.workers[0].reward_range.return_bounds(gamma, clip)
        return Collected(*map(int, counts.sum(axis=0)))

    def batches(self) -> Iterator[list[Batch]]:
        """For each update of a cycle, a batch for each group."""
        config, prepare, self._n_unreached = self._config, self._policy.network_inputs, 0
        per_draw = max(1, _ROWS_PER_DRAW // config.batch_size)
        for done in range(0, config.n_batches, per_draw):
            count = min(per_draw, config.n_batches - done)
            drawn = [
                draw_batches(group, count, config, prepare, self._return_bounds)
                for group in self._groups
            ]
            self._n_unreached += sum(unreached for _, unreached in drawn)
            yield from map(list, zip(*(batches for batches, _ in drawn), strict=True))

    def diagnostics(self) -> dict[str, float]:
        """Columns for the log, about this cycle's samples of all workers. Collective."""
        config, unreached = self._config, np.array([self._n_unreached])
        self._world.sum_in_place(unreached)
        samples = workers_of(config) * config.n_batches * config.batch_size
        columns = {"goal_unreached_rate": int(unreached[0]) / samples}
        if self.workers[0].strategy.has_columns:
            by_rank = self._world.gather([worker.strategy.columns() for worker in self.workers])
            rows = [row for of_rank in by_rank for row in of_rank]
            for name in dict.fromkeys(name for row in rows for name in row):
                columns[name] = float(np.mean([row[name] for row in rows if name in row]))
        return columns

    def close(self) -> None:
        for worker in self.workers:
            worker.close()

    def _play(self, group: list[Worker]) -> list[list[Episode]]:
        """The episodes of each of the group's workers."""
        played: dict[Worker, list[Episode]] = {worker: [] for worker in group}
        while missing := self._config.episodes_per_worker - len(played[group[0]]):
            seats = [(worker, env) for worker in group for env in worker.envs[:missing]]
            episodes = self._play_round(seats)
            for (worker, _), episode in zip(seats, episodes, strict=True):
                played[worker].append(episode)
        return list(played.values())

    def _play_round(self, seats: list[tuple[Worker, Env]]) -> list[Episode]:
        seeds, explorations = zip(*(worker.plan_episode() for worker, _ in seats), strict=True)

        def act(t: int, running: list[int], states: Array) -> Array:
            if self._is_soft:
                noise = np.array([explorations[seat].normal[t] for seat in running], np.float32)
                actions = self._policy.sample(states, noise)
            else:
                actions = self._policy.act(states)
            moves = zip(running, states, actions, strict=True)
            return np.array([explorations[seat](t, state, action) for seat, state, action in moves])

        envs = [env for _, env in seats]
        return run_episodes(self._task, envs, seeds, act, keep_infos=self._task.reads_info)

    def _store(self, worker: Worker, episodes: list[Episode]) -> Array:
        """Store a worker's episodes, and return the row that it adds to the pooled statistics."""
        fresh = worker.store(episodes)
        counts = Collected(
            steps=sum(map(len, episodes)),
            episodes=len(episodes),
            successes=sum(bool(episode.successes[-1]) for episode in episodes),
            goals_moved=sum(map(worker.moved_goal, episodes)),
        )
        sums = self._policy.normalizer.sums_of(self._policy.inputs(fresh.states))
        return np.concatenate([counts, worker.reward_range.as_row(), sums])
