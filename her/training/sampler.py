"""From the workers' buffers to batches for the learner."""

import math
from typing import NamedTuple

import numpy as np
import torch

from her.agent.encoder import shifted
from her.agent.losses import Batch
from her.base.arrays import Array
from her.base.seeding import draw_seeds
from her.config.settings import CAMERA_SHIFT, workers_of
from her.envs.task import Task
from her.replay.buffer import Steps
from her.replay.relabel import Transitions
from her.training.replica import Replica
from her.training.team import Team
from her.training.worker import Worker
from mpi_utils.world import World

# Buffers and normalisers stand still during a cycle's updates, so many batches are sampled at once.
_ROWS_PER_SAMPLE, _PIXELS_PER_SAMPLE = 2048, 2**22


class Sample(NamedTuple):
    updates: list[list[Batch]]  # for each update, a batch for each worker, or one joined batch
    own_rows: dict[Worker, tuple[Steps, Batch]]  # without the demonstrations


class Sampler:
    def __init__(self, team: Team, replica: Replica, world: World, task: Task) -> None:
        self._team, self._replica, self._world = team, replica, world
        self._config, self._scales = replica.run.config, replica.run.scales
        self._batch_size = int(self._config.batch_size)
        self._demos_lack_residuals, self._n_unreached, self._n_updates = True, 0, 0
        shift, images = self._config.image_shift, replica.policy.inputs.images
        moving = task.layout.columns_of(
            {*task.camera_keys} & {*task.layout.image_shapes} if shift == "auto" else None
        )
        self._shift = CAMERA_SHIFT if shift == "auto" else shift
        self._shifted_planes = [place for place, column in enumerate(images) if column in moving]

    def sizes(self, total: int) -> list[int]:
        """The numbers of updates that the samples serve, in a cycle with this many."""
        images = self._replica.policy.inputs.images
        pixels = len(images) * math.prod(self._replica.run.layout.image_size(images))
        rows = min(_ROWS_PER_SAMPLE, _PIXELS_PER_SAMPLE // max(pixels, 1))
        most = max(1, rows // self._batch_size)
        return [min(most, total - done) for done in range(0, total, most)]

    def sample(self, n_updates: int) -> Sample:
        demos, own_rows, parts = self._replica.demos, {}, []
        shown = demos.per_batch if demos else 0
        self._n_updates += n_updates
        for worker in self._team.workers:
            rng = worker.replay_rng
            drawn = [worker.sample(n_updates * (self._batch_size - shown))]
            if demos:
                if self._demos_lack_residuals:  # only now is it known how to ask for rewards
                    worker.find_residuals(demos.buffer)
                    self._demos_lack_residuals = False
                drawn.append(worker.replay(demos.buffer.draw(n_updates * shown, rng), rng))
            self._n_unreached += sum(int(np.count_nonzero(~one.is_reached)) for one in drawn)
            parts.append([self._batch(one, rng, is_demo=one is not drawn[0]) for one in drawn])
            own_rows[worker] = drawn[0].steps, parts[-1][0]
        joined = [part for own in parts for part in own]
        groups = [joined] if self._replica.learner.joins_batches else parts
        by_group = [Batch.dealt(group, n_updates) for group in groups]
        return Sample(list(map(list, zip(*by_group, strict=True))), own_rows)

    def report_errors(self, sample: Sample) -> None:
        """To the plugins that ask for them, after the updates that used the sample."""
        for worker, (steps, batch) in sample.own_rows.items():
            if worker.hooks.having["see_errors"]:
                worker.hooks.see_errors(steps, self._replica.learner.td_errors(batch).numpy())

    def columns(self) -> dict[str, float]:
        """Return the metrics of all workers' samples since the last call. Collective."""
        unreached = np.array([self._n_unreached])
        self._world.sum_in_place(unreached)
        rows = workers_of(self._config) * self._n_updates * self._batch_size
        self._n_unreached = self._n_updates = 0
        return {"goal_unreached_rate": int(unreached[0]) / rows}

    def joined_sample(self, count: int, rng: np.random.Generator) -> Batch:
        """Sample `count` rows from every worker, and join them alike on all ranks. Collective."""
        seeds, parts = draw_seeds(rng, workers_of(self._config)), []
        for worker in self._team.workers:
            own = np.random.default_rng(seeds[worker.index])
            parts.append(self._batch(worker.replay(worker.buffer.draw(count, own), own), own))
        (batch,) = Batch.dealt(self._team.of_all(parts), 1)
        return self._replica.model.encoded(batch.to(self._replica.model.device))

    def _batch(
        self, drawn: Transitions, rng: np.random.Generator, *, is_demo: bool = False
    ) -> Batch:
        """Convert transitions from the task's units into those of the networks."""
        policy = self._replica.policy
        arrays = {
            "inputs": policy.network_inputs(drawn.states),
            "actions": drawn.actions,
            "rewards": self._scales.critics_rewards(drawn.rewards, drawn.discounts),
            "discounts": drawn.discounts,
            "next_inputs": policy.network_inputs(drawn.next_states),
            "is_hindsight": drawn.is_hindsight,
            "is_demo": np.full(len(drawn.actions), is_demo),
        }
        if drawn.one_step_states is not None:
            arrays["one_step_inputs"] = policy.network_inputs(drawn.one_step_states)
        if policy.inputs.images:
            names = "images", "next_images", "one_step_images"
            for name, states in zip(names, drawn.all_states, strict=False):
                arrays[name] = self._pixels(states, rng)
        if drawn.steps.weights is not None:
            arrays["weights"] = drawn.steps.weights
        if self._replica.learner.algorithm.needs_noise:
            shape = (2, *drawn.actions.shape)
            arrays["noise"], arrays["next_noise"] = rng.standard_normal(shape, np.float32)
        return Batch(
            **{name: torch.from_numpy(one) for name, one in arrays.items()},
            extras={name: torch.from_numpy(one) for name, one in drawn.extras.items()},
            return_bounds=self._replica.return_bounds(),
        )

    def _pixels(self, states: Array, rng: np.random.Generator) -> Array:
        policy, planes = self._replica.policy, self._shifted_planes
        pixels = policy.inputs.pixels(states, policy.layout)
        if len(planes) == pixels.shape[1]:
            return shifted(pixels, self._shift, rng)
        if planes:
            pixels[:, planes] = shifted(pixels[:, planes], self._shift, rng)
        return pixels
