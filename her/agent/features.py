"""The way from images and windows to features, which join the numbers in the networks' inputs."""

from typing import Any, NamedTuple

import torch
from torch import Tensor


class Percept(NamedTuple):
    """Some states, ready for the networks but for their features."""

    numbers: Tensor  # normalised, and followed by the past if that is stacked
    # From 0 to 255, as (rows, planes, height, width). If a memory reads them, the steps of the
    # window come after the rows.
    images: Tensor | None = None
    windows: Tensor | None = None  # for a memory


def with_features(percept: Percept, encoder: Any, memory: Any) -> Tensor:
    """The networks' inputs: the numbers, the memory's features, and then those of the images."""
    numbers, images, windows = percept
    features = []
    if images is not None:
        encoded = encoder(images.to(torch.float32, copy=True).div_(255).flatten(0, -4))
        if windows is not None and images.ndim == 5:
            by_step = encoded.unflatten(0, (-1, windows.shape[1]))
            is_real = windows[..., -1:]
            windows = torch.cat([by_step * is_real, windows], dim=-1)
            encoded = by_step[:, -1]
        features.append(encoded)
    if windows is not None:
        features.insert(0, memory(windows))
    return torch.cat([numbers, *features], dim=-1) if features else numbers
