"""The workers of one rank, which roll out their episodes together."""

import copy
from collections.abc import Sequence
from dataclasses import astuple, replace
from typing import Any, NamedTuple

import numpy as np
import torch

from her.agent.device import seeded_torch
from her.base.arrays import Array
from her.config.schedule import annealed
from her.config.settings import Config, workers_of
from her.envs.building.make import Env
from her.envs.endings import Endings
from her.envs.episodes import Episode, run_episodes
from her.envs.task import Task
from her.plugins.loading import PluginSpec
from her.training.exploration import Exploration
from her.training.replica import Replica
from her.training.worker import Worker
from mpi_utils.guard import agree_on
from mpi_utils.reduce import gather_by_worker
from mpi_utils.world import World


class Collected(NamedTuple):
    """Counts of one round of episodes, over all workers."""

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
        plugins: Sequence[PluginSpec],
        replica: Replica,
    ) -> None:
        self._config, self._task, self._world, self._replica = config, task, world, replica
        self._policy, self._algorithm = replica.policy, replica.learner.algorithm
        self.workers = [Worker(i, task, plugins, replica) for i in world.share(workers_of(config))]
        # A group shares its calls to the actor. That is faster, but the last bits of a row depend
        # on the rows around it, so in exact mode each worker is a group of its own.
        is_one_group = task.instances == "side by side" and not (config.exact or task.batch_rows)
        self._groups = [self.workers] if is_one_group else [[worker] for worker in self.workers]
        self._failure: Exception | None = None

    def roll_out(self) -> dict[Worker, list[Episode]]:
        """If a task with one instance raises, this returns what there is, to be stored first."""
        episodes: dict[Worker, list[Episode]] = {worker: [] for worker in self.workers}
        try:
            for group in self._groups:
                while missing := self._config.episodes_per_worker - len(episodes[group[0]]):
                    count = min(missing, self._task.batch_rows or 1)
                    slots = [(one, env, count) for one in group for env in one.envs[:missing]]
                    self._roll_out_in(slots, episodes)
        except Exception as error:
            if not self._task.is_single:
                raise
            self._failure = error
        return episodes

    def raise_any_failure(self) -> None:
        """Raise on all ranks what `roll_out` has held back on any. Collective."""
        if self._task.is_single:
            failure, self._failure = self._failure, None
            with agree_on(Exception, self._world):
                if failure:
                    raise failure

    def store(self, episodes: dict[Worker, list[Episode]]) -> Collected:
        """Each worker stores its episodes, and all ranks pool their statistics. Collective."""
        reports = [self._store(worker, own) for worker, own in episodes.items()]
        table = gather_by_worker(self._world, workers_of(self._config), [*map(np.hstack, reports)])
        ends = np.cumsum([len(part) for part in reports[0][:-1]])
        counts, extremes, endings, sums = np.split(table, ends, axis=1)
        self._replica.reward_range.include(extremes)
        for row in endings:
            self._replica.run.endings.merge(row)
        self._replica.add_sums(sums.sum(axis=0))
        return Collected(*map(int, counts.sum(axis=0)))

    def take(self, logged: list[Episode]) -> None:
        """Deal the episodes of a dataset out to the workers. They count as no steps. Collective."""
        count = workers_of(self._config)
        for worker in self.workers:
            worker.examine_rewards(logged)
        logged = self.workers[0].with_rewards(logged)
        self.store({one: logged[one.index :: count] for one in self.workers})

    def columns(self) -> dict[str, float]:
        """Return the mean of the metrics that the workers' plugins report. Collective."""
        if not self.workers[0].hooks.having["columns"]:
            return {}
        rows = self.of_all([worker.hooks.columns() for worker in self.workers])
        names = dict.fromkeys(name for row in rows for name in row)
        return {name: float(np.mean([row[name] for row in rows if name in row])) for name in names}

    def attribute_of_workers(self, place: int, name: str) -> list[Any]:
        """Copy an attribute from each worker's plugin at this index. Collective."""
        own = [getattr(one.hooks.all[place].plugin, name) for one in self.workers]
        return self.of_all(copy.deepcopy(own))

    def of_all(self, own: list[Any]) -> list[Any]:
        """Gather a value from every worker, given those of this rank's workers. Collective."""
        return [value for of_rank in self._world.gather(own) for value in of_rank]

    def close(self) -> None:
        for worker in self.workers:
            worker.close()

    def _roll_out_in(
        self, slots: list[tuple[Worker, Env, int]], collected: dict[Worker, list[Episode]]
    ) -> None:
        """Each slot is a worker, an environment of its own, and a number of episodes there."""
        plans = [worker.plan_episodes(count) for worker, _, count in slots]
        seeds, noise = [seed for own, _ in plans for seed in own], self._replica.noise
        factor = annealed(self._config, self._replica.run.env_steps).random_factor
        exploration = Exploration(
            self._task,
            noise.noise_eps if self._algorithm.adds_action_noise else 0,
            noise.random_eps * factor,
            [explorer for _, explorer in plans],
            float(self._config.noise_correlation),
        )

        def act(t: int, running: Array, states: Array) -> Array:
            exploration.aim(t, running, states)
            normal = torch.from_numpy(exploration.normal[t].take(running, axis=0))
            with torch.inference_mode():
                inputs = self._policy.tensor_of(states)
                actions = self._algorithm.explore(self._policy.actor, inputs, normal).numpy()
            return exploration(t, running, states, actions)

        def collect(episodes: list[Episode]) -> None:
            for index, goal in exploration.goals.items():
                episodes[index] = replace(episodes[index], chosen_goal=goal)
            owners = (worker for worker, _, count in slots for _ in range(count))
            for worker, episode in zip(owners, episodes, strict=True):
                collected[worker].append(episode)

        salvage = collect if self._task.is_single else None
        keep_infos = any(worker.needs_infos for worker, *_ in slots)
        with seeded_torch(seeds[0]):  # for an `explore` that samples by itself
            envs = [env for _, env, _ in slots]
            episodes = run_episodes(
                self._task, envs, seeds, act, keep_infos=keep_infos, salvage=salvage
            )
        collect(episodes)

    def _store(self, worker: Worker, episodes: list[Episode]) -> list[Any]:
        """Store a worker's episodes, and return what they add to the pooled statistics."""
        end_before, endings = worker.buffer.end, Endings()
        if not episodes:  # the task has failed before this worker's turn
            sums = self._replica.sums_of(worker.buffer.states[:0])
            return [Collected(0, 0, 0, 0), astuple(worker.reward_range), endings.as_row(), sums]
        episodes = worker.store(episodes, endings)
        counts = Collected(
            steps=sum(map(len, episodes)),
            episodes=len(episodes),
            successes=sum(bool(episode.successes[-1]) for episode in episodes),
            goals_moved=worker.count_moved_goals(episodes),
        )
        # The normaliser sees each new step once, relabelled as in training.
        fresh = worker.replay(worker.buffer.steps_since(end_before), worker.replay_rng)
        sums = self._replica.sums_of(fresh.states)
        return [counts, astuple(worker.reward_range), endings.as_row(), sums]
