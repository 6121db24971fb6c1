"""Keeps a network to the entries that --actor-keys or --critic-keys name."""

import inspect
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor, nn

from her.agent.inputs import Inputs
from her.envs.spaces.layout import Layout


class Restricted(nn.Module):
    """A network that sees some of the inputs. Its methods take all, as their first argument."""

    def __init__(self, inner: nn.Module, places: list[int]) -> None:
        super().__init__()
        self.inner = inner
        self._slices: list[slice] = []  # one for each run of consecutive places
        for place in places:
            continues = self._slices and self._slices[-1].stop == place
            start = self._slices.pop().start if continues else place
            self._slices.append(slice(start, place + 1))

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
        found = getattr(self.inner, name)
        if not inspect.ismethod(found):
            return found
        return lambda inputs, *more, **options: found(self._seen(inputs), *more, **options)

    def _seen(self, inputs: Tensor) -> Tensor:
        return torch.cat([inputs[..., run] for run in self._slices], dim=-1)


def unrestricted(network: nn.Module) -> nn.Module:
    """The module that takes only the inputs which it sees."""
    return network.inner if isinstance(network, Restricted) else network
