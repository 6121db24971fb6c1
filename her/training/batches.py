"""From the workers' transitions, in the task's units, to batches of tensors for the learner."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from her.agent.algorithm import Batch
from her.agent.encoder import shifted
from her.base.arrays import Array
from her.base.seeding import draw_seeds
from her.envs.spaces.past import Past
from her.plugins.plugin import Demos
from her.replay.buffer import Steps
from her.replay.sampling import Transitions
from her.training.replica import Replica
from her.training.worker import Worker, of_all_workers
from mpi_utils.world import World

# Buffers and normalisers stand still during a cycle's updates, so many batches are sampled at once.
_ROWS_PER_SAMPLE = 2048
_PIXELS_PER_SAMPLE = 2**22
_EARLIER_NUMBERS_PER_SAMPLE = 2**20


class OwnRows(NamedTuple):
    """What a worker has sampled from its own buffer, without any demonstrations."""

    worker: Worker
    steps: Steps
    batch: Batch


class Sample(NamedTuple):
    updates: list[list[Batch]]  # for each update, a batch for each worker, or one joined batch
    own_rows: list[OwnRows]


class Batcher:
    """Makes the batches of one rank's workers."""

    def __init__(self, workers: list[Worker], replica: Replica, world: World) -> None:
        self._workers = workers
        self._replica = replica
        self._world = world
        self._settings = replica.run.config
        self._n_unreached = 0  # rows, since the last call of `columns`
        self._n_updates = 0  # likewise
        shifted_columns = replica.run.layout.columns_of(self._settings.shifted_images)
        channels = replica.policy.inputs.channels
        self._shifted_planes = [
            plane for plane, column in enumerate(channels) if column in shifted_columns
        ]

    def updates_per_sample(self, total: int) -> list[int]:
        """Divide a cycle's updates among the samples that serve them."""
        images = self._replica.policy.inputs.images
        layout = self._replica.run.layout
        history = self._settings.history
        pixels = history * len(images) * math.prod(layout.image_size(images))
        earlier_numbers = (history - 1) * layout.state_size
        rows = min(
            _ROWS_PER_SAMPLE,
            _PIXELS_PER_SAMPLE // max(pixels, 1),
            _EARLIER_NUMBERS_PER_SAMPLE // max(earlier_numbers, 1),
        )
        most = max(1, rows // self._settings.batch_size)
        return [min(most, total - done) for done in range(0, total, most)]

    def sample(self, n_updates: int) -> Sample:
        """Return the batches of so many updates."""
        self._n_updates += n_updates
        for worker in self._workers:
            worker.examine_stored_steps()
        demos = self._demos
        own_per_batch = self._settings.batch_size - (demos.per_batch if demos else 0)
        own_rows = []
        parts_by_worker = []
        for worker in self._workers:
            rng = worker.replay_rng
            own = worker.sampler.sample(n_updates * own_per_batch, rng)
            drawn = [own]
            if demos:
                steps = demos.buffer.draw(n_updates * demos.per_batch, rng)
                drawn.append(worker.sampler.replay(steps, rng))
            self._n_unreached += sum(int(np.count_nonzero(~part.is_reached)) for part in drawn)
            parts = [self._as_batch(part, rng, is_demo=part is not own) for part in drawn]
            parts_by_worker.append(parts)
            own_rows.append(OwnRows(worker, own.steps, parts[0]))

        groups = parts_by_worker
        if self._replica.learner.joins_batches:
            groups = [[part for parts in parts_by_worker for part in parts]]
        batches_by_group = [Batch.split_evenly(parts, n_updates) for parts in groups]
        updates = [list(batches) for batches in zip(*batches_by_group, strict=True)]
        return Sample(updates, own_rows)

    def report_errors(self, sample: Sample) -> None:
        """Give TD errors to the plugins that ask for them, after the sample's updates."""
        for worker, steps, batch in sample.own_rows:
            if worker.hooks.having["see_errors"]:
                worker.hooks.see_errors(steps, self._replica.learner.td_errors(batch).numpy())

    def columns(self) -> dict[str, float]:
        """Return the metrics of all workers' samples since the last call. Collective."""
        unreached = np.array([self._n_unreached])
        self._world.sum_in_place(unreached)
        rows = self._settings.num_workers * self._n_updates * self._settings.batch_size
        self._n_unreached = self._n_updates = 0
        return {"goal_unreached_rate": int(unreached[0]) / rows}

    def joined_sample(self, count: int, rng: np.random.Generator) -> Batch:
        """Sample `count` rows from every worker, and join them alike on all ranks. Collective."""
        seeds = draw_seeds(rng, self._settings.num_workers)
        parts = []
        for worker in self._workers:
            own_rng = np.random.default_rng(seeds[worker.index])
            transitions = worker.sampler.replay(worker.buffer.draw(count, own_rng), own_rng)
            parts.append(self._as_batch(transitions, own_rng))
        (batch,) = Batch.split_evenly(of_all_workers(parts, self._world), 1)
        return self._replica.model.encoded(batch.to(self._replica.model.device))

    def return_bounds(self) -> tuple[float, float]:
        """The interval that the critic's targets are clipped to, in the critic's units."""
        scales = self._replica.run.scales
        seen = self._replica.reward_range
        low, high = seen.return_bounds(scales.gamma, self._settings.clip_return)
        return scales.critics_values(low), scales.critics_values(high)

    @cached_property
    def _demos(self) -> Demos | None:
        """The demonstrations with their residuals, which need an oracle that has seen steps."""
        demos = self._replica.demos
        if demos:
            self._workers[0].find_residuals(demos.buffer)
        return demos

    def _as_batch(
        self, drawn: Transitions, rng: np.random.Generator, *, is_demo: bool = False
    ) -> Batch:
        """Convert transitions from the task's units into those of the networks."""
        actions = drawn.actions
        if drawn.later_actions is not None:
            actions = np.hstack([actions, *drawn.later_actions.swapaxes(0, 1)])
        arrays = {
            "actions": actions,
            "rewards": self._replica.run.scales.critics_rewards(drawn.rewards, drawn.discounts),
            "discounts": drawn.discounts,
            "is_hindsight": drawn.is_hindsight,
            "is_demo": np.full(len(actions), is_demo),
        }
        seen = self._seen("", drawn.states, drawn.past, rng)
        seen |= self._seen("next_", drawn.next_states, drawn.next_past, rng)
        if drawn.one_step_states is not None:
            seen |= self._seen("one_step_", drawn.one_step_states, drawn.one_step_past, rng)
        if drawn.steps.weights is not None:
            arrays["weights"] = drawn.steps.weights
        if self._replica.learner.algorithm.needs_noise:
            shape = (2, *actions.shape)
            arrays["noise"], arrays["next_noise"] = rng.standard_normal(shape, np.float32)
        return Batch(
            **seen,
            **{name: torch.from_numpy(array) for name, array in arrays.items()},
            extras={name: torch.from_numpy(array) for name, array in drawn.extras.items()},
            return_bounds=self.return_bounds(),
        )

    def _seen(
        self, prefix: str, states: Array, past: Past | None, rng: np.random.Generator
    ) -> dict[str, Tensor]:
        """The fields of a batch that stand for these states."""
        numbers, images, windows = self._replica.policy.percept_of(states, past)
        fields = {f"{prefix}inputs": numbers}
        if images is not None:
            fields[f"{prefix}images"] = torch.from_numpy(self._shifted(images.numpy(), rng))
        if windows is not None:
            fields[f"{prefix}windows"] = windows
        return fields

    def _shifted(self, pixels: Array, rng: np.random.Generator) -> Array:
        """All frames of a row move alike, so that no shift looks like motion."""
        planes = self._shifted_planes
        fraction = self._settings.image_shift
        if len(planes) == pixels.shape[-3]:
            return shifted(pixels, fraction, rng)
        if planes:
            pixels[..., planes, :, :] = shifted(pixels[..., planes, :, :], fraction, rng)
        return pixels
