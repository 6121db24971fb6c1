"""Keeps modules' buffers, such as batch norm's running statistics, equal on all ranks.

Every worker's forward passes start from the same buffers. Their changes are then averaged.
"""

import torch
from torch import Tensor, nn


class Buffers:
    def __init__(self, networks: nn.Module, device: torch.device) -> None:
        self._homes = [
            (module, name)
            for module in networks.modules()
            for name, _ in module.named_buffers(recurse=False)
        ]
        self._tensors = [getattr(*home) for home in self._homes]
        sizes = [one.numel() for one in self._tensors]
        self.values = torch.zeros(sum(sizes), dtype=torch.float64, device=device)
        pieces = zip(self.values.split(sizes), self._tensors, strict=False)  # type: ignore[no-untyped-call]
        self._views = [piece.view_as(one) for piece, one in pieces]
        self.adopt()

    def adopt(self) -> None:
        """Take what the modules now hold as the common values."""
        self.values.copy_(self._read())
        self.restore()

    def changes(self) -> Tensor:
        now = self._read()
        return (now - self.values).where(now != self.values, 0).float()  # a mask may hold infinity

    def restore(self) -> None:
        """Put the common values back, in the same tensors even if a module assigned new ones."""
        for (module, name), tensor in zip(self._homes, self._tensors, strict=True):
            module._buffers[name] = tensor
        if self._tensors:
            torch._foreach_copy_(self._tensors, self._views)

    def add(self, changes: Tensor) -> None:
        self.values += changes.to(self.values.device)
        self.restore()
        self.values.copy_(self._read())  # as the buffers' own types have rounded them

    def _read(self) -> Tensor:
        pieces = [module._buffers[name].detach().reshape(-1) for module, name in self._homes]  # type: ignore[union-attr]
        return torch.cat([self.values[:0], *pieces])
