"""DDPG + HER on one rank: its workers, its replica of the agent, and one cycle of training."""

import dataclasses
import hashlib

import numpy as np

from her.agent.inputs import Inputs
from her.agent.learner import Learner
from her.agent.normalizer import Normalizer
from her.config import Config
from her.envs.task import Task
from her.errors import NonFiniteError
from her.fetch.relative import relative_inputs
from her.policy import Policy
from her.runs.tally import Tally
from her.team import Team
from mpi_utils.world import World


class Trainer:
    """It touches no file. Building it and running a cycle are collective."""

    def __init__(self, config: Config, task: Task, world: World) -> None:
        self.config, self.task, self.world = config, task, world
        inputs = _inputs_for(config, task)
        normalizer = Normalizer(len(inputs), config.clip_range)
        self.learner = Learner(config, world, len(inputs), task.layout.action_size)
        self.policy = Policy(
            task.name, task.kwargs, task.layout, inputs, normalizer, self.learner.actor
        )
        # The one that is tested and saved.
        self.result = (
            dataclasses.replace(self.policy, actor=self.learner.average_actor)
            if config.average_policy
            else self.policy
        )
        self.team = Team(config, task.cut_to(config.train_horizon), world, self.policy)
        self.tally = Tally()

    def run_cycle(self) -> None:
        tally, stopwatch = self.tally, self.tally.stopwatch
        with stopwatch.timing("collect"):
            tally.add_episodes(*self.team.collect())
        with stopwatch.timing("update"):
            for batches in self.team.batches():
                tally.add_update(self.learner.update(batches, stopwatch))
            self.learner.update_targets()
            unreached = {"goal_unreached_rate": self.team.unreached_rate()}
            tally.close_cycle(unreached | self.learner.diagnostics())

    def replica_hash(self) -> str:
        """A digest of the networks and the normaliser, which must be equal on all ranks."""
        digest = hashlib.sha256()
        weights, targets = self.learner.weights.numpy(), self.learner.target_weights.numpy()
        for values in (weights, targets, self.policy.normalizer.totals):
            if not np.isfinite(values).all():
                raise NonFiniteError("NaN or infinity in the weights or the normaliser.")
            digest.update(values.tobytes())
        return f"h{digest.hexdigest()[:16]}"


def _inputs_for(config: Config, task: Task) -> Inputs:
    if config.relative_inputs:
        return relative_inputs(task, config.clip_obs)
    return Inputs.plain(
        task.layout,
        config.clip_obs,
        with_achieved=not task.observes_achieved_goal,
        with_offset=config.goal_offset,
    )
