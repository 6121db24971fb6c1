"""The one place where tests reach into a trainer, so that its inside can move."""

from her.job.dataset import dataset_of
from her.training.between_cycles import let_plugins_act
from her.training.rollout import Assignment, Exploration
from her.training.worker import columns_of_plugins


class InsideWorker:
    def __init__(self, worker):
        self._worker = worker
        self.buffer, self.envs, self.oracle = worker.buffer, worker.envs, worker.oracle
        self.plugins = [one.plugin for one in worker.hooks.all]

    def sample(self, count):
        self._worker.examine_stored_steps()
        return self._worker.sampler.sample(count, self._worker.replay_rng)

    def replay(self, steps, rng):
        self._worker.examine_stored_steps()
        return self._worker.sampler.replay(steps, rng)

    def exploration(self, task, episodes, noise_eps, random_eps, correlation=0.0):
        assignment = Assignment(self._worker, self.envs[0], episodes)
        return Exploration(task, [assignment], noise_eps, random_eps, correlation).add_noise


class Inside:
    """A trainer, with short names for its parts. The singular ones are of its first worker."""

    def __init__(self, trainer):
        self._trainer = trainer
        self.settings, self.config = trainer.settings, trainer.settings.stored
        self.task, self.world = trainer.task, trainer.world
        self.counters, self.run_cycle, self.close = (
            trainer.counters,
            trainer.run_cycle,
            trainer.close,
        )

        replica = trainer.replica
        self.policy, self.planner, self.run = replica.policy, replica.planner, replica.run
        self.model, self.learner, self.noise = replica.model, replica.learner, replica.noise
        self.algorithm, self.demos = replica.learner.algorithm, replica.demos
        self.return_bounds = trainer.batcher.return_bounds

        self.workers = [InsideWorker(one) for one in trainer.workers]
        self.worker = first = self.workers[0]
        self.buffer, self.envs, self.plugins = first.buffer, first.envs, first.plugins
        self.sample, self.replay = first.sample, first.replay

    @property
    def result(self):
        return self._trainer.replica.result

    def roll_out(self):
        """A round of episodes for each worker, which are not stored."""
        return list(self._trainer.rollout.run(self.counters.env_steps).values())

    def collect(self):
        """Roll out and store a round, and give its counts."""
        rollout = self._trainer.rollout
        return rollout.store(rollout.run(self.counters.env_steps))

    def take_dataset(self):
        self._trainer.rollout.store_dataset(dataset_of(self.settings, self.task))

    def batches(self, n_updates=None):
        """For each of some updates, its batches. Plugins get their errors."""
        batcher = self._trainer.batcher
        sample = batcher.sample(n_updates or batcher.updates_per_sample(self.config.n_batches)[0])
        batcher.report_errors(sample)
        return sample.updates

    def sample_metrics(self):
        return self._trainer.batcher.columns()

    def metrics(self):
        """What the workers' plugins report."""
        return columns_of_plugins(self._trainer.workers, self.world)

    def end_cycle(self):
        trainer = self._trainer
        return let_plugins_act(trainer.replica, trainer.workers, trainer.batcher, self.world)
