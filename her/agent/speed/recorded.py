"""The one fast path beneath the losses: record a gradient once, and replay it on each batch.

On the CPU the record is a tape, and on a GPU a CUDA graph. A function that cannot be recorded,
since it reads a number or its shapes depend on its data, is called plainly.
"""

import gc
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import torch
from torch import Tensor

from her.agent.algorithm import Batch
from her.agent.speed.calls import Step
from her.agent.speed.tape import Tape, outline_of, record
from her.base.errors import InputError
from her.base.seeding import seeded_torch

_RECORDINGS_BETWEEN_CHECKS = 20  # of the same operators with the same constants
Recording = Tape | torch.cuda.CUDAGraph
_CANNOT_BE_RECORDED = "a loss reads a number, has shapes that vary, or has an opaque operator"


class Recorded:
    """Takes batches from host memory. The function must write its result into a fixed tensor."""

    _is_watched = False

    def __init__(
        self,
        function: Callable[[Batch], object],
        device: torch.device,
        is_eager: bool,
        report: Callable[[str], None] = lambda _: None,
    ) -> None:
        self._function = function
        self._device = device
        self._is_eager = is_eager
        self._record: Callable[[Step], tuple[Recording | None, object]]
        if device.type == "cuda":
            self._record = partial(_graph_of, device=device, is_watched=self._is_watched)
        else:
            self._record = partial(record, is_watched=self._is_watched)
        self._report = report  # gets the reason if the function is called plainly after all
        self._form: object = None  # of the batches that the last record fits
        self._outline: object = None  # its operators and constants

    def __call__(self, batch: Batch, seed: int) -> None:
        """The stock losses draw no random numbers, so only `Checked` uses the seed."""
        if self._needs_a_record(batch):
            self._keep(*self._record(self._bound_to_a_copy(batch)))
            if self._is_eager:
                self._report(_CANNOT_BE_RECORDED)
        self._run(batch)

    def forget(self) -> None:
        self._form = None

    def _needs_a_record(self, batch: Batch) -> bool:
        return not self._is_eager and _form_of(batch) != self._form

    def _bound_to_a_copy(self, batch: Batch) -> Step:
        """The function on tensors of its own, into which later batches are copied."""
        kept = batch.to(self._device)
        self._form = _form_of(batch)
        self._kept = list(kept.tensors().values())
        return partial(self._function, kept)

    def _keep(self, recording: Recording | None, outline: object) -> None:
        self._recording = recording
        self._outline = outline
        self._is_eager = recording is None

    def _run(self, batch: Batch) -> None:
        if self._is_eager or self._recording is None:
            self._function(batch.to(self._device))
            return
        self._take(batch)
        self._recording.replay()

    def _take(self, batch: Batch) -> None:
        torch._foreach_copy_(self._kept, list(batch.tensors().values()), non_blocking=True)


class Checked(Recorded):
    """Replays a user's losses for as long as that gives the same as plain autograd.

    A new kind of record is compared on its own batch and on the next, and so is every twentieth.
    """

    _is_watched = True

    def __init__(
        self,
        function: Callable[[Batch], object],
        device: torch.device,
        is_eager: bool,
        out: Tensor,
        report: Callable[[str], None],
    ) -> None:
        super().__init__(function, device, is_eager, report)
        self._out = out
        self._n_recordings = 0
        self._checks_due = 0

    def __call__(self, batch: Batch, seed: int) -> None:
        fault = None
        if not self._is_eager:
            try:
                fault = self._replay_with_checks(batch, seed)
            except Exception as error:  # if it is the user's own, the plain call raises it again
                fault = f"recording or replaying the gradient raised {type(error).__name__}"
        if self._is_eager or fault:
            self._is_eager = True
            with seeded_torch(seed, self._device):
                self._run(batch)
        if fault:
            self._report(fault)

    def _replay_with_checks(self, batch: Batch, seed: int) -> str | None:
        """Returns what is wrong with the record, if anything."""
        outline = self._outline
        with seeded_torch(seed, self._device) as reseed:
            if self._needs_a_record(batch):
                self._keep(*self._record(self._bound_to_a_copy(batch)))
                if self._is_eager:
                    return _CANNOT_BE_RECORDED
                self._n_recordings += 1
                is_new = outline != self._outline
                if is_new or self._n_recordings % _RECORDINGS_BETWEEN_CHECKS == 0:
                    self._checks_due = 2
                reseed()
            if self._checks_due:
                self._checks_due -= 1
                if not self._agrees_with_autograd(batch, reseed):
                    return "the replayed gradient differed from autograd's"
                reseed()
            self._run(batch)
        return None

    def _agrees_with_autograd(self, batch: Batch, reseed: Callable[[], None]) -> bool:
        self._function(batch.to(self._device))
        expected = self._out.clone()
        self._out.fill_(torch.nan)
        reseed()
        if not isinstance(self._recording, Tape):
            self._run(batch)
            return _is_close(self._out, expected)
        self._take(batch)
        self._recording.replay_exactly()
        return torch.allclose(self._out, expected, rtol=0, atol=0, equal_nan=True)


def _is_close(replayed: Tensor, expected: Tensor) -> bool:
    """A GPU may add in any order. The median is a scale that no logged value can widen."""
    usual = float(expected[expected != 0].abs().nanmedian().nan_to_num())
    return torch.allclose(replayed, expected, rtol=1e-4, atol=1e-3 * usual, equal_nan=True)


def _form_of(batch: Batch) -> object:
    """A record holds the bounds, which are plain numbers, and the shapes as constants.

    Of a run's batches, only the weights and the plugins' extras can come and go, or change shape.
    """
    extras = [(name, tensor.shape) for name, tensor in batch.extras.items()]
    return batch.return_bounds, batch.inputs.shape, batch.weights is None, extras


def _graph_of(
    function: Step, device: torch.device, is_watched: bool
) -> tuple[Recording | None, object]:
    """A CUDA graph if one can be captured, and the outline of a user's losses."""
    stream = torch.cuda.Stream(device)  # type: ignore[no-untyped-call]
    torch.cuda.synchronize(device)
    with torch.cuda.stream(stream):
        # Libraries set themselves up in the first call, outside the graph.
        outline = outline_of(function) if is_watched else function()
        waits = _waits_for_values(function)
    torch.cuda.synchronize(device)
    if waits:
        return None, None
    graph = torch.cuda.CUDAGraph()
    with _without_collection(), torch.cuda.device(device), torch.cuda.graph(graph, stream=stream):
        function()
    return graph, outline


@contextmanager
def _without_collection() -> Iterator[None]:
    """Freeing an earlier run's graph during a capture would spoil it."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _waits_for_values(function: Step) -> bool:
    mode = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(action="ignore"):  # torch calls this mode a prototype
        torch.cuda.set_sync_debug_mode("error")
        try:
            function()
        except (RuntimeError, InputError):  # a plugin's errors come with its name on them
            return True
        finally:
            torch.cuda.set_sync_debug_mode(mode)
    return False
