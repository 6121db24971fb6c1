"""One cycle of DDPG + HER: Algorithm 1 of Andrychowicz et al. 2017, over all workers."""

from collections.abc import Sequence

from her.config.values import Settings
from her.envs.task import Task
from her.plugins.loading import PluginSpec
from her.training.batches import Batcher
from her.training.between_cycles import let_plugins_act
from her.training.counters import Counters, pace_after
from her.training.replica import Replica
from her.training.rollout import Rollout
from her.training.worker import Worker, columns_of_plugins
from mpi_utils.world import World


class Trainer:
    """One rank's workers, and its replica of the networks. Its methods are collective."""

    def __init__(
        self, settings: Settings, task: Task, world: World, plugins: Sequence[PluginSpec]
    ) -> None:
        self.settings = settings
        self.task = task
        self.world = world
        self.counters = Counters()
        self.replica = Replica(settings, task, world, plugins, self.counters)
        training_task = task.cut_to(settings.train_horizon)
        self.workers = [
            Worker(index, training_task, self.replica)
            for index in world.share(settings.num_workers)
        ]
        self.rollout = Rollout(self.workers, self.replica, world, training_task)
        self.batcher = Batcher(self.workers, self.replica, world)

    def run_cycle(self) -> None:
        counters = self.counters
        learner = self.replica.learner
        with counters.timing("collect"):
            for _ in counters.rounds_due(self.settings):
                episodes = self.rollout.run(counters.steps_on_task)  # with the actor, and noise
                collected = self.rollout.store(episodes)  # in the buffers and the normaliser
                counters.add_episodes(collected)
                self.rollout.raise_any_failure()
            self.replica.planner.renew([worker.buffer for worker in self.workers])

        with counters.timing("update"):
            pace = pace_after(self.settings, counters.steps_on_task)
            learner.optimizer.rate_factor = pace.rate_factor
            for n_updates in self.batcher.updates_per_sample(pace.n_batches):
                sample = self.batcher.sample(n_updates)  # from the buffers, with hindsight goals
                for batches in sample.updates:
                    losses = learner.update(batches)
                    counters.add_update(losses)
                self.batcher.report_errors(sample)
            learner.move_targets(pace.polyak)  # the next episodes get the new actor too
            counters.finished_updates = counters.updates

            columns = [
                self.batcher.columns(),
                columns_of_plugins(self.workers, self.world),
                learner.columns(),
            ]
            if self.replica.hooks.having["end_cycle"]:
                columns.append(
                    let_plugins_act(self.replica, self.workers, self.batcher, self.world)
                )
            counters.close_cycle(columns)

    def close(self) -> None:
        for worker in self.workers:
            worker.close()
