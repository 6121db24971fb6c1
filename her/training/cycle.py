"""HER on one rank: its workers, its replica of the agent, and one cycle of training."""

import dataclasses
import hashlib

import numpy as np
import torch

from her.agent.device import device_for
from her.agent.inputs import Inputs
from her.agent.learner import Learner
from her.agent.normalizer import Normalizer
from her.agent.policy import Policy
from her.base.arrays import Array
from her.base.errors import NonFiniteError
from her.config.settings import Config
from her.envs.task import Task
from her.plugins.fetch.relative import relative_inputs
from her.plugins.strategy import Context
from her.replay.buffer import ReplayBuffer
from her.training.counters import Tally
from her.training.team import Team
from mpi_utils.world import World


class Trainer:
    """It touches no file. Building it and running a cycle are collective."""

    def __init__(
        self, config: Config, task: Task, world: World, demos: ReplayBuffer | None = None
    ) -> None:
        self.config, self.task, self.world = config, task, world
        inputs = _inputs_for(config, task)
        normalizer = Normalizer(len(inputs), config.clip_range)
        if demos:
            steps = demos.steps_since(0)
            normalizer.add(normalizer.sums_of(inputs(steps.states_at(steps.t))))
        self.learner = Learner(
            config, world, len(inputs), task.layout.action_size, device=device_for(config, world)
        )
        self.policy = Policy(
            task.name, task.kwargs, task.layout, inputs, normalizer, self.learner.actor
        )
        # The one that is tested and saved.
        self.result = (
            dataclasses.replace(self.policy, actor=self.learner.average_actor)
            if config.average_policy
            else self.policy
        )
        self.tally = Tally()
        context = Context(lambda: self.tally.env_steps, self._values)
        played = task.cut_to(config.train_horizon)
        self.team = Team(config, played, world, self.policy, context, demos)

    def run_cycle(self) -> None:
        tally, stopwatch = self.tally, self.tally.stopwatch
        with stopwatch.timing("collect"):
            tally.add_episodes(*self.team.collect())
        with stopwatch.timing("update"):
            for batches in self.team.batches():
                tally.add_update(self.learner.update(batches, stopwatch))
            self.learner.close_cycle()
            tally.close_cycle(self.team.diagnostics() | self.learner.diagnostics())

    def replica_hash(self) -> str:
        """A digest of the networks and the normaliser, which must be equal on all ranks."""
        digest = hashlib.sha256()
        weights, targets = self.learner.weights.numpy(), self.learner.target_weights.numpy()
        for values in (weights, targets, self.policy.normalizer.totals):
            if not np.isfinite(values).all():
                raise NonFiniteError("NaN or infinity in the weights or the normaliser.")
            digest.update(values.tobytes())
        return f"h{digest.hexdigest()[:16]}"

    def _values(self, states: Array) -> Array:
        return self.learner.values(torch.from_numpy(self.policy.network_inputs(states))).numpy()


def _inputs_for(config: Config, task: Task) -> Inputs:
    if config.relative_inputs:
        return relative_inputs(task, config.clip_obs)
    return Inputs.plain(
        task.layout,
        config.clip_obs,
        with_achieved=not task.observes_achieved_goal,
        with_offset=config.goal_offset,
    )
