"""A function of a batch on a GPU, with all of its kernels launched at once as a CUDA graph.

The networks are so small that launching a kernel from Python takes longer than running it.
"""

import gc
import warnings
from collections.abc import Callable

import torch
from torch import Tensor

from her.agent.losses import Batch


class Graphed:
    """Takes batches of one shape from host memory. Each result is valid until the next call.

    A function that waits for values, as `.item()` or a boolean index does, cannot be a graph, and
    is called plainly.
    """

    def __init__(self, function: Callable[[Batch], Tensor], device: torch.device) -> None:
        self._function, self._device = function, device
        self._batch: Batch | None = None  # a graph reads the same memory each time
        self._recorded: tuple[torch.cuda.CUDAGraph, Tensor] | None = None

    def __call__(self, batch: Batch) -> Tensor:
        if self._batch is None or _form(self._batch) != _form(batch):
            self._batch = batch.to(self._device)
            self._recorded = self._record(self._batch) if self._device.type == "cuda" else None
        for kept, fresh in zip(
            self._batch.tensors().values(), batch.tensors().values(), strict=True
        ):
            kept.copy_(fresh, non_blocking=True)
        if self._recorded is None:
            return self._function(self._batch)
        graph, result = self._recorded
        graph.replay()
        return result

    def _record(self, batch: Batch) -> tuple[torch.cuda.CUDAGraph, Tensor] | None:
        stream = torch.cuda.Stream(self._device)  # type: ignore[no-untyped-call]
        torch.cuda.synchronize(self._device)
        with torch.cuda.stream(stream):
            self._function(batch)  # libraries set themselves up here, outside the graph
            waits = self._waits_for_values(batch)
        torch.cuda.synchronize(self._device)
        if waits:
            return None
        gc.collect()  # freeing an earlier run's graph during a recording would spoil it
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.device(self._device), torch.cuda.graph(graph, stream=stream):
            return graph, self._function(batch)

    def _waits_for_values(self, batch: Batch) -> bool:
        mode = torch.cuda.get_sync_debug_mode()
        with warnings.catch_warnings(action="ignore"):  # torch calls this mode a prototype
            torch.cuda.set_sync_debug_mode("error")
            try:
                self._function(batch)
            except RuntimeError:
                return True
            finally:
                torch.cuda.set_sync_debug_mode(mode)
        return False


def _form(batch: Batch) -> object:
    """What a graph holds as constants: the bounds, which are plain numbers, and the shapes."""
    return batch.return_bounds, [(name, one.shape) for name, one in batch.tensors().items()]
