"""The one place where tests reach into a trainer, so that its inside can move."""

from her.job.dataset import logged_episodes
from her.training.between_cycles import let_plugins_act
from her.training.exploration import Exploration


class InsideWorker:
    def __init__(self, worker):
        self._worker = worker
        self.buffer, self.envs, self.oracle = worker.buffer, worker.envs, worker.oracle
        self.plugins = [one.plugin for one in worker.hooks.all]
        self.sample, self.replay = worker.sample, worker.replay

    def exploration(self, task, episodes, noise_eps, random_eps, correlation=0.0):
        _, explorer = self._worker.plan_episodes(episodes)
        return Exploration(task, noise_eps, random_eps, [explorer], correlation)


class Inside:
    """A trainer, with short names for its parts. The singular ones are of its first worker."""

    def __init__(self, trainer):
        self._trainer = trainer
        self.config, self.task, self.world = trainer.config, trainer.task, trainer.world
        self.counters, self.run_cycle = trainer.counters, trainer.run_cycle

        replica = trainer.replica
        self.policy, self.result, self.run = replica.policy, replica.result, replica.run
        self.model, self.learner, self.noise = replica.model, replica.learner, replica.noise
        self.algorithm, self.demos = replica.learner.algorithm, replica.demos
        self.return_bounds = replica.return_bounds

        self.workers = [InsideWorker(one) for one in trainer.team.workers]
        self.worker = first = self.workers[0]
        self.buffer, self.envs, self.plugins = first.buffer, first.envs, first.plugins
        self.sample, self.replay = first.sample, first.replay

    def roll_out(self):
        """A round of episodes for each worker, which are not stored."""
        return list(self._trainer.team.roll_out().values())

    def collect(self):
        """Roll out and store a round, and give its counts."""
        return self._trainer.team.store(self._trainer.team.roll_out())

    def take_dataset(self):
        self._trainer.team.take(logged_episodes(self.config, self.task))

    def batches(self, n_updates=None):
        """For each of some updates, its batches. Plugins get their errors."""
        sampler = self._trainer.sampler
        sample = sampler.sample(n_updates or sampler.sizes(self.config.n_batches)[0])
        sampler.report_errors(sample)
        return sample.updates

    def metrics(self):
        return self._trainer.sampler.columns() | self._trainer.team.columns()

    def end_cycle(self):
        return let_plugins_act(self._trainer.replica, self._trainer.team, self._trainer.sampler)

    def close(self):
        self._trainer.team.close()
