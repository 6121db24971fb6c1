"""Joins workers' samples into batches for the learner."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from her.agent.losses import Batch
from her.base.arrays import Array
from her.envs.scales import Scales
from her.replay.relabel import Transitions

# The arrays of a `Batch`. Its extras stand under their names with this before them.
Rows = dict[str, Array]
_EXTRA = "extras."


def rows_of(
    sample: Transitions,
    network_inputs: Callable[[Array], Array],
    scales: Scales,
    noise_rng: np.random.Generator | None,
    *,
    is_demo: bool = False,
) -> Rows:
    rows = {
        "inputs": network_inputs(sample.states),
        "actions": sample.actions,
        "rewards": scales.critics_rewards(sample.rewards, sample.discounts),
        "discounts": sample.discounts,
        "next_inputs": network_inputs(sample.next_states),
        "is_hindsight": sample.is_hindsight,
        "is_demo": np.full(len(sample.actions), is_demo),
        **{_EXTRA + name: values for name, values in sample.extras.items()},
    }
    if sample.steps.weights is not None:
        rows["weights"] = sample.steps.weights
    if noise_rng:  # a loss that drew its own would differ by rank
        shape = (2, *sample.actions.shape)
        rows["noise"], rows["next_noise"] = noise_rng.standard_normal(shape, np.float32)
    return rows


def batches_of(parts: Sequence[Rows], count: int, bounds: tuple[float, float]) -> list[Batch]:
    """So many batches, each with an equal share of each part."""
    if any("weights" in part for part in parts):
        parts = [{"weights": np.ones_like(part["rewards"]), **part} for part in parts]
    joined = {name: _by_batch([part[name] for part in parts], count) for name in parts[0]}
    batches = []
    for tensors in zip(*joined.values(), strict=True):
        fields: Any = dict(zip(joined, tensors, strict=True))
        extras = {name[len(_EXTRA) :]: fields.pop(name) for name in joined if _EXTRA in name}
        batches.append(Batch(**fields, return_bounds=bounds, extras=extras))
    return batches


def _by_batch(parts: list[Array], count: int) -> torch.Tensor:
    shares = [torch.from_numpy(part.reshape(count, -1, *part.shape[1:])) for part in parts]
    return torch.cat(shares, dim=1)
