"""Records the operators that a function runs, its backward pass included, to run them again.

The networks are so small that Python and autograd take longer than the arithmetic. A tape is the
arithmetic alone, on tensors that stay where they are.
"""

import functools
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from her.agent.speed.calls import Call, Step, memory_of, with_tensors
from her.agent.speed.kernels import step_for
from her.agent.speed.products import faster_product
from her.agent.speed.pruning import pruned

_aten = torch.ops.aten
_NUMBERS = (bool, int, float)
_LEAVE_TORCH = (
    *("numpy", "tolist", "__array__", "__dlpack__", "data_ptr", "untyped_storage"),
    *("__float__", "__int__", "__index__"),  # torch.Tensor([a, b]) calls these, and no operator
)
_UNREPEATABLE = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}


class Tape:
    def __init__(self, calls: list[Call]) -> None:
        with torch.inference_mode():
            self.calls = pruned(calls)
            self._exact_steps = [step_for(call) for call in self.calls]
            pairs = zip(self.calls, self._exact_steps, strict=True)
            self.steps = [faster_product(call) or exact for call, exact in pairs]

    def replay(self) -> None:
        _play(self.steps)

    def replay_exactly(self) -> None:
        """Replay with torch's own products, which gives the bits of the plain call."""
        _play(self._exact_steps)


def record(function: Step, *, is_watched: bool) -> tuple[Tape | None, object]:
    """The tape, and an outline that is equal for tapes of the same operators and numbers.

    There is no tape if what the function does depends on its data, as with `.item()` or a
    boolean index. A user's code is also watched for numbers that leave torch without an operator.
    """
    with _Recorder() as recorder, _Watcher(recorder) if is_watched else nullcontext():
        function()
    calls = recorder.calls
    # NumPy pins the memory that it has seen. That shows in a backward pass too, where no mode does.
    made = (new for call in calls if not call.works_in_place for new in call.results)
    if not recorder.can_repeat or any(map(_is_pinned, made)):
        return None, None
    return Tape(calls), _outline(calls)


def _play(steps: list[Step]) -> None:
    with torch.inference_mode(), np.errstate(all="ignore"):
        for step in steps:
            step()


def outline_of(function: Step) -> object:
    """Call the function, and give the outline that its tape would have, on any device."""
    with _Recorder() as recorder:
        function()
    return _outline(recorder.calls)


def _outline(calls: list[Call]) -> object:
    return [
        (call.operator, [argument for argument in call.arguments if type(argument) in _NUMBERS])
        for call in calls
    ]


class _Recorder(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.calls: list[Call] = []
        self.can_repeat = True

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or torch would import its compiler, which takes a second

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if func is _aten.lift_fresh.default:  # from torch.tensor, and perhaps changed later
            source = result.clone()
            result = result.clone()
            self.calls.append(Call(_aten.clone.default, (source,), {}, [_alias(result)]))
        # In inference mode, `to` and `reshape` arrive whole and call themselves views, copy or not.
        elif not (_may_view(func) and memory_of(result) <= memory_of(args)):
            results = list(result) if isinstance(result, tuple | list) else [result]
            self.can_repeat &= _can_repeat(func, args, results)
            # Aliases keep the shapes of this moment, whatever is squeezed in place later.
            self.calls.append(Call(func, *_alias((args, kwargs or {}, results))))
        return result


class _Watcher(TorchFunctionMode):
    def __init__(self, recorder: _Recorder) -> None:
        self._recorder = recorder

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        # torch.tensor([a, b]) and x[:, [i, j]] read their tensors' numbers directly, too.
        name = getattr(func, "__name__", "")
        lists: tuple[Any, ...] = ()
        if name in ("tensor", "as_tensor", "asarray", "new_tensor"):
            lists = args
        elif name in ("__getitem__", "__setitem__"):
            lists = args[1] if isinstance(args[1], tuple) else args[1:2]
        holds_tensors = memory_of([item for item in lists if isinstance(item, list | tuple)])
        if name in _LEAVE_TORCH or holds_tensors:
            self._recorder.can_repeat = False
        return func(*args, **(kwargs or {}))


@functools.cache
def _may_view(operator: Any) -> bool:
    return bool(operator.is_view or torch.Tag.inplace_view in operator.tags)


def _can_repeat(operator: Any, arguments: Any, results: list[Any]) -> bool:
    if operator is _aten.index.Tensor:
        return all(
            index is None or index.dtype in (torch.int32, torch.int64) for index in arguments[1]
        )
    if "mkldnn_rnn" in operator.name():  # its workspace exists only while autograd is on
        return False
    are_dense = (
        result is None or (isinstance(result, Tensor) and result.layout == torch.strided)
        for result in results
    )
    return _UNREPEATABLE.isdisjoint(operator.tags) and all(are_dense)


def _is_pinned(tensor: Tensor | None) -> bool:
    return tensor is not None and not tensor.untyped_storage().resizable()


def _alias(value: Any) -> Any:
    return with_tensors(value, Tensor.detach)
