"""The stock encoder, which turns images into features, and the random shifts of its images."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from her.base.arrays import Array

_FEATURES, _SIDE_FOR_LARGE_PATCHES, _LARGEST_LAST_SIDE = 64, 48, 8


class Encoder(nn.Module):
    """From images in [0, 1], as (rows, channels, height, width), to features in (-1, 1)."""

    def __init__(self, channels: int, *size: int) -> None:
        super().__init__()
        patch = 4 if min(size) >= _SIDE_FOR_LARGE_PATCHES else 2
        layers: list[nn.Module] = [nn.Conv2d(channels, width := 16, patch, stride=patch), nn.ReLU()]
        sides = [side // patch for side in size]
        while width == 16 or max(sides) > _LARGEST_LAST_SIDE:
            layers += [nn.Conv2d(width, width := 32, 3, stride=2, padding=1), nn.ReLU()]
            sides = [(side + 1) // 2 for side in sides]
        last = nn.Linear(width * math.prod(sides), _FEATURES), nn.LayerNorm(_FEATURES), nn.Tanh()
        self.layers = nn.Sequential(*layers, nn.Flatten(), *last)

    def forward(self, images: Tensor) -> Tensor:
        features: Tensor = self.layers(images - 0.5)
        return features


def with_features(inputs: Tensor, encoder: Any, pixels: Tensor) -> Tensor:
    """The networks' inputs: the normalised numbers, and then the features of the images."""
    return torch.cat([inputs, encoder(pixels.float().div_(255))], dim=-1)


def shifted(pixels: Array, fraction: float, rng: np.random.Generator) -> Array:
    """Each row of (rows, planes, height, width) moved at random, as in Kostrikov et al. 2021."""
    height, width = pixels.shape[2:]
    if not (most := round(fraction * min(height, width))):
        return pixels
    padded = nn.functional.pad(torch.from_numpy(pixels), [most] * 4, "replicate").numpy()
    corners = rng.integers(2 * most + 1, size=(len(pixels), 2)).tolist()
    crops = zip(padded, corners, strict=True)
    return np.stack([one[:, top : top + height, left : left + width] for one, (top, left) in crops])
