"""The cheapest way to make a recorded call again, with the same bits and into the same memory."""

import functools
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor

from her.agent.speed.calls import Call, Step, with_tensors

_aten = torch.ops.aten
_BINDINGS: dict[object, Any] = {}
# IEEE 754 fixes the bits of these, and on few numbers NumPy takes a third of torch's time.
_IN_NUMPY = {
    _aten.add.Tensor: np.add,
    _aten.sub.Tensor: np.subtract,
    _aten.mul.Tensor: np.multiply,
    _aten.mul.Scalar: np.multiply,
    _aten.div.Tensor: np.divide,
    _aten.neg.default: np.negative,
}
_MOST_NUMBERS_FOR_NUMPY = 8192


def step_for(call: Call) -> Step:
    operator, arguments, options, results = call
    if call.works_in_place and call.written <= call.read:
        return _bound(operator, arguments, options)
    if operator in (_aten._to_copy.default, _aten.clone.default):
        return functools.partial(Tensor.copy_, results[0], arguments[0])
    if operator is _aten.relu.default:  # its own `out` form copies
        return functools.partial(torch.clamp_min, arguments[0], 0, out=results[0])
    if operator in _IN_NUMPY and not options and _suits_numpy([*arguments, *results]):
        operands = with_tensors(arguments, Tensor.numpy)
        operands = [
            each if isinstance(each, np.ndarray) else np.array(each, "f") for each in operands
        ]
        return functools.partial(_IN_NUMPY[operator], *operands, results[0].numpy())
    twin, outs = _out_form(operator)
    if len(outs) == len(results) and all(result is not None for result in results):
        return _bound(twin, arguments, options | dict(zip(outs, results, strict=True)))
    return _computing_and_copying(call)


def _suits_numpy(values: list[Any]) -> bool:
    tensors = [value for value in values if isinstance(value, Tensor)]
    return all(
        tensor.dtype is torch.float32 and tensor.numel() <= _MOST_NUMBERS_FOR_NUMPY
        for tensor in tensors
    )


def _computing_and_copying(call: Call) -> Step:
    compute = functools.partial(call.operator._op, *call.arguments, **call.options)
    places = [(place, kept) for place, kept in enumerate(call.results) if kept is not None]

    def compute_and_copy() -> None:
        fresh = compute()
        for place, kept in places:
            kept.copy_(fresh if isinstance(fresh, Tensor) else fresh[place])

    return compute_and_copy


def _bound(operator: Any, arguments: tuple[Any, ...], options: dict[str, Any]) -> Step:
    """Through torch's Python function if it takes these arguments: that costs half as much."""
    kinds = (operator, *map(type, arguments), *options)
    if kinds not in _BINDINGS:
        _BINDINGS[kinds] = operator._op
        name = operator.overloadpacket.__name__
        for home in (torch._C._VariableFunctions, torch._C.TensorBase):
            with suppress(AttributeError, TypeError, RuntimeError):
                # On copies, since the operator may change its arguments.
                copies, copied_options = with_tensors((arguments, options), torch.clone)
                getattr(home, name)(*copies, **copied_options)
                _BINDINGS[kinds] = getattr(home, name)
                break
    return functools.partial(_BINDINGS[kinds], *arguments, **options)


@functools.cache
def _out_form(operator: Any) -> tuple[Any, list[str]]:
    """The overload that takes the same, and writes its results into tensors that it is given."""

    def taken(overload: Any) -> list[tuple[str, str]]:
        return [(arg.name, str(arg.type)) for arg in overload._schema.arguments if not arg.is_out]

    # A loss would first grow its `out` from one number to the size of the batch.
    if any(argument.name == "reduction" for argument in operator._schema.arguments):
        return None, []
    packet = operator.overloadpacket
    for twin in (getattr(packet, name) for name in packet.overloads()):
        outs = [
            arg.name for arg in twin._schema.arguments if arg.is_out and str(arg.type) == "Tensor"
        ]
        if outs and taken(twin) == taken(operator):
            return twin, outs
    return None, []
