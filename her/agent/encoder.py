"""The stock encoder, which turns images into features, and the random shifts of its images."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from her.agent.networks import Shapes
from her.base.arrays import Array

_FEATURES = 64
_SIDE_FOR_LARGE_PATCHES = 48
_LARGEST_LAST_SIDE = 8
_ROUNDING = 1e-12  # of a variance, as a fraction of the mean square


class Encoder(nn.Module):
    """From images in [0, 1], as (rows, channels, height, width), to features in (-1, 1).

    It first gives each channel zero mean and unit variance, over all pixels that were stored.
    """

    totals: Tensor  # the count, the sum and the sum of squares of each channel's pixels
    mean: Tensor
    gain: Tensor

    def __init__(self, channels: int, *size: int) -> None:
        super().__init__()
        self._padding = [rows for side in size[::-1] for rows in (0, -side % _patch_for(size))]
        self.layers = _layers(channels, size, round_up=True)
        self.register_buffer("totals", torch.zeros(3, channels, dtype=torch.float64))
        self.register_buffer("mean", torch.full((channels, 1, 1), 0.5))
        self.register_buffer("gain", torch.ones(channels, 1, 1))

    def forward(self, images: Tensor) -> Tensor:
        images = (images - self.mean) * self.gain
        if any(self._padding):  # so that the last rows and columns fall into a patch
            images = nn.functional.pad(images, self._padding)
        features: Tensor = self.layers(images)
        return features

    def add(self, sums: Array) -> None:
        """Take in further `totals`. A channel is ignored for as long as it has one value."""
        self.totals += self.totals.new_tensor(sums)
        count, total, squares = self.totals
        if count.all():
            mean = total / count
            mean_square = squares / count
            variance = mean_square - mean**2
            self.mean[:, 0, 0] = mean
            self.gain[:, 0, 0] = variance.rsqrt().where(variance > _ROUNDING * mean_square, 0)


class Format3Encoder(nn.Module):
    """That of runs from format 3: it has no statistics, and sees only whole patches."""

    def __init__(self, channels: int, *size: int) -> None:
        super().__init__()
        self.layers = _layers(channels, size, round_up=False)

    def forward(self, images: Tensor) -> Tensor:
        features: Tensor = self.layers(images - 0.5)
        return features


def stock_encoder(shapes: Shapes) -> nn.Module:
    return (Format3Encoder if shapes.network_format == 3 else Encoder)(*shapes.images)


def _patch_for(size: Sequence[int]) -> int:
    return 4 if min(size) >= _SIDE_FOR_LARGE_PATCHES else 2


def _layers(channels: int, size: Sequence[int], *, round_up: bool) -> nn.Sequential:
    patch = _patch_for(size)
    width = 16
    layers: list[nn.Module] = [nn.Conv2d(channels, width, patch, stride=patch), nn.ReLU()]
    sides = [math.ceil(side / patch) if round_up else side // patch for side in size]
    while width == 16 or max(sides) > _LARGEST_LAST_SIDE:
        layers += [nn.Conv2d(width, 32, 3, stride=2, padding=1), nn.ReLU()]
        width = 32
        sides = [(side + 1) // 2 for side in sides]
    last = nn.Linear(width * math.prod(sides), _FEATURES), nn.LayerNorm(_FEATURES), nn.Tanh()
    return nn.Sequential(*layers, nn.Flatten(), *last)


def shifted(pixels: Array, fraction: float, rng: np.random.Generator) -> Array:
    """Each row of (rows, ..., height, width) moved at random, as in Kostrikov et al. 2021."""
    height, width = pixels.shape[-2:]
    most = round(fraction * min(height, width))
    if not most:
        return pixels
    planes = torch.from_numpy(pixels).flatten(1, -3)
    padded = nn.functional.pad(planes, [most] * 4, "replicate").numpy()
    corners = rng.integers(2 * most + 1, size=(len(pixels), 2)).tolist()
    crops = [
        image[:, top : top + height, left : left + width]
        for image, (top, left) in zip(padded, corners, strict=True)
    ]
    return np.stack(crops).reshape(pixels.shape)
