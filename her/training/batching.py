"""Joins the samples of some workers into batches for the learner."""

from collections.abc import Callable, Sequence

import numpy as np
import torch

from her.agent.algorithms import algorithm_of
from her.agent.losses import Batch
from her.base.arrays import Array
from her.config.settings import Config
from her.replay.relabel import Transitions
from her.training.worker import Worker


def draw_batches(
    workers: Sequence[Worker],
    count: int,
    config: Config,
    network_inputs: Callable[[Array], Array],
    return_bounds: tuple[float, float],
) -> tuple[list[Batch], int]:
    """Batches with `batch_size` samples of each worker, and how many samples miss their goal."""
    shown = config.demo_batch_size if config.demos else 0
    parts, n_unreached = [], 0
    for worker in workers:
        samples = [worker.sample(count * (config.batch_size - shown))]
        if shown:
            samples.append(worker.sample_demos(count * shown))
        for is_demo, sample in enumerate(samples):
            fields = _fields(sample, network_inputs)
            if algorithm_of(config).needs_noise:
                fields["noise"], fields["next_noise"] = worker.noise((2, *sample.actions.shape))
            if shown:
                fields["is_demo"] = np.full(len(sample.actions), bool(is_demo))
            parts.append(fields)
            n_unreached += sample.n_unreached
    joined = {name: _by_batch([part[name] for part in parts], count) for name in parts[0]}
    batches = [
        Batch(**dict(zip(joined, values, strict=True)), return_bounds=return_bounds)
        for values in zip(*joined.values(), strict=True)
    ]
    return batches, n_unreached


def _fields(sample: Transitions, network_inputs: Callable[[Array], Array]) -> dict[str, Array]:
    return {
        "inputs": network_inputs(sample.states),
        "actions": sample.actions,
        "rewards": sample.rewards,
        "discounts": sample.discounts,
        "next_inputs": network_inputs(sample.next_states),
    }


def _by_batch(parts: list[Array], count: int) -> torch.Tensor:
    """A row for each batch, with an equal share of each part."""
    shares = [torch.from_numpy(part.reshape(count, -1, *part.shape[1:])) for part in parts]
    return torch.cat(shares, dim=1)
