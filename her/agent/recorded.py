"""The one fast path beneath the losses: record a gradient once, and replay it on each batch.

On the CPU the record is a tape, and on a GPU a CUDA graph. A function that cannot be recorded,
since it reads a number or its shapes depend on its data, is called plainly.
"""

import gc
import warnings
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from her.agent.losses import Batch
from her.agent.tape import Step, record


class Recorded:
    """Takes batches from host memory. The function must write its result into a fixed tensor."""

    def __init__(
        self, function: Callable[[Batch], object], device: torch.device, *, is_foreign: bool
    ) -> None:
        self._function, self._device, self._is_foreign = function, device, is_foreign
        self._form: object = None
        self._kept: list[Tensor] = []
        self._replay: Step

    def __call__(self, batch: Batch) -> None:
        tensors = batch.tensors()
        # A record holds the bounds, which are plain numbers, and the shapes as constants.
        form = batch.return_bounds, [(name, one.shape) for name, one in tensors.items()]
        if form != self._form:
            kept = batch.to(self._device)
            self._form, self._kept = form, list(kept.tensors().values())
            plain = partial(self._function, kept)
            self._replay = self._record(plain) or plain
        for kept_tensor, fresh in zip(self._kept, tensors.values(), strict=True):
            kept_tensor.copy_(fresh, non_blocking=True)
        self._replay()

    def _record(self, function: Step) -> Step | None:
        if self._device.type == "cuda":
            return _graph_of(function, self._device)
        steps = record(function, is_foreign=self._is_foreign)
        return None if steps is None else partial(_play, steps)


def _play(steps: list[Step]) -> None:
    with torch.inference_mode():
        for step in steps:
            step()


def _graph_of(function: Step, device: torch.device) -> Step | None:
    stream = torch.cuda.Stream(device)  # type: ignore[no-untyped-call]
    torch.cuda.synchronize(device)
    with torch.cuda.stream(stream):
        function()  # libraries set themselves up here, outside the graph
        waits = _waits_for_values(function)
    torch.cuda.synchronize(device)
    if waits:
        return None
    gc.collect()  # freeing an earlier run's graph during a recording would spoil it
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.device(device), torch.cuda.graph(graph, stream=stream):
        function()
    return graph.replay


def _waits_for_values(function: Step) -> bool:
    mode = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(action="ignore"):  # torch calls this mode a prototype
        torch.cuda.set_sync_debug_mode("error")
        try:
            function()
        except RuntimeError:
            return True
        finally:
            torch.cuda.set_sync_debug_mode(mode)
    return False
