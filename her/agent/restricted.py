"""Keeps a network to the entries that --actor-keys or --critic-keys name."""

import inspect
from contextlib import suppress
from itertools import groupby
from typing import Any

import torch
from torch import Tensor, nn

from her.agent.inputs import Inputs
from her.envs.spaces.layout import Layout


class Restricted(nn.Module):
    """A network that sees some of the inputs. Its methods take all, as their first argument."""

    def __init__(self, inner: nn.Module, places: list[int]) -> None:
        super().__init__()
        runs = [[x for _, x in run] for _, run in groupby(enumerate(places), lambda x: x[1] - x[0])]
        self.inner, self._slices = inner, [slice(run[0], run[-1] + 1) for run in runs]

    @classmethod
    def to_keys(cls, network: nn.Module, inputs: Inputs, layout: Layout, keys: Any) -> nn.Module:
        places = inputs.seen_with(layout, keys)
        return network if len(places) == len(inputs.sources) else cls(network, places)

    def forward(self, inputs: Tensor, *more: Any) -> Any:
        return self.inner(self._seen(inputs), *more)

    def __getattr__(self, name: str) -> Any:
        with suppress(AttributeError):
            return super().__getattr__(name)
        if name.startswith("_") or name == "inner":
            raise AttributeError(name)
        if not inspect.ismethod(found := getattr(self.inner, name)):
            return found
        return lambda inputs, *more, **options: found(self._seen(inputs), *more, **options)

    def _seen(self, inputs: Tensor) -> Tensor:
        return torch.cat([inputs[..., one] for one in self._slices], dim=-1)
