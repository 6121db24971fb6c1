"""One cycle of DDPG + HER: Algorithm 1 of Andrychowicz et al. 2017, over all workers."""

from collections.abc import Sequence

from her.config.schedule import annealed
from her.config.settings import Config
from her.envs.task import Task
from her.plugins.loading import PluginSpec
from her.training.between_cycles import let_plugins_act
from her.training.counters import Counters
from her.training.replica import Replica
from her.training.sampler import Sampler
from her.training.team import Team
from mpi_utils.world import World


class Trainer:
    """One rank's workers, and its replica of the networks. Its methods are collective."""

    def __init__(
        self, config: Config, task: Task, world: World, plugins: Sequence[PluginSpec]
    ) -> None:
        self.config, self.task, self.world = config, task, world
        self.counters = Counters()
        self.replica = Replica(config, task, world, plugins, self.counters)
        self.team = Team(config, task.cut_to(config.train_horizon), world, plugins, self.replica)
        self.sampler = Sampler(self.team, self.replica, world, task)

    def run_cycle(self) -> None:
        team, sampler, counters = self.team, self.sampler, self.counters
        learner = self.replica.learner
        with counters.stopwatch.timing("collect"):
            for _ in counters.rounds_due(self.config):
                episodes = team.roll_out()  # with the actor, and noise
                counters.add_episodes(*team.store(episodes))  # in the buffers and the normaliser
                team.raise_any_failure()

        with counters.stopwatch.timing("update"):
            now = annealed(self.config, counters.env_steps)
            learner.optimizer.rate_factor = now.rate_factor
            for n_updates in sampler.sizes(now.n_batches):
                sample = sampler.sample(n_updates)  # from the buffers, with hindsight goals
                for batches in sample.updates:
                    counters.add_update(learner.update(batches, counters.stopwatch))
                sampler.report_errors(sample)
            learner.move_targets(now.polyak)
            counters.finished_updates = counters.updates

            columns = sampler.columns(), team.columns(), learner.columns()
            counters.close_cycle(*columns, let_plugins_act(self.replica, team, sampler))
