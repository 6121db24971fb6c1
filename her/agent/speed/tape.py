"""Records the operators that a function runs, its backward pass included, to run them again.

The networks are so small that Python and autograd take longer than the arithmetic. A tape is the
arithmetic alone, on tensors that stay where they are.
"""

import functools
from collections.abc import Callable, Iterator
from contextlib import nullcontext, suppress
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

Step = Callable[[], object]
_aten = torch.ops.aten
_NUMBERS = (bool, int, float)
_LEAVE_TORCH = (
    *("numpy", "tolist", "__array__", "__dlpack__", "data_ptr", "untyped_storage"),
    *("__float__", "__int__", "__index__"),  # torch.Tensor([a, b]) calls these, and no operator
)
_UNREPEATABLE = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
_BINDINGS: dict[object, Any] = {}
# Below about this many multiplications, calling oneDNN costs more than it saves.
_SMALLEST_ONEDNN_PRODUCT = 2**23


class _Call(NamedTuple):
    operator: Any
    arguments: tuple[Any, ...]
    options: dict[str, Any]
    results: list[Any]


def record(function: Step, *, is_watched: bool) -> tuple[Step | None, object]:
    """The replay, and an outline that is equal for tapes of the same operators and numbers.

    There is no replay if what the function does depends on its data, as with `.item()` or a
    boolean index. A user's code is also watched for numbers that leave torch without an operator.
    """
    with _Recorder() as recorder, _Watcher(recorder) if is_watched else nullcontext():
        function()
    calls = recorder.calls
    # NumPy pins the memory that it has seen. That shows in a backward pass too, where no mode does.
    made = (new for call in calls if not call.operator._schema.is_mutable for new in call.results)
    if not recorder.can_repeat or any(map(_is_pinned, made)):
        return None, None
    with torch.inference_mode():
        steps = list(_steps(calls))
    return functools.partial(_play, steps), _outline(calls)


def _play(steps: list[Step]) -> None:
    with torch.inference_mode():
        for step in steps:
            step()


def outline_of(function: Step) -> object:
    """Call the function, and give the outline that its tape would have, on any device."""
    with _Recorder() as recorder:
        function()
    return _outline(recorder.calls)


def _outline(calls: list[_Call]) -> object:
    return [
        (call.operator, [argument for argument in call.arguments if type(argument) in _NUMBERS])
        for call in calls
    ]


class _Recorder(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.calls: list[_Call] = []
        self.can_repeat = True

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or torch would import its compiler, which takes a second

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if func is _aten.lift_fresh.default:  # from torch.tensor, and perhaps changed later
            source = result.clone()
            result = result.clone()
            self.calls.append(_Call(_aten.clone.default, (source,), {}, [_alias(result)]))
        # In inference mode, `to` and `reshape` arrive whole and call themselves views, copy or not.
        elif not (_may_view(func) and _memory_of(result) <= _memory_of(args)):
            results = list(result) if isinstance(result, tuple | list) else [result]
            self.can_repeat &= _can_repeat(func, args, results)
            # Aliases keep the shapes of this moment, whatever is squeezed in place later.
            options = {name: _alias(value) for name, value in (kwargs or {}).items()}
            self.calls.append(_Call(func, _alias(args), options, _alias(results)))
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
        holds_tensors = _memory_of([item for item in lists if isinstance(item, list | tuple)])
        if name in _LEAVE_TORCH or holds_tensors:
            self._recorder.can_repeat = False
        return func(*args, **(kwargs or {}))


def _steps(calls: list[_Call]) -> Iterator[Step]:
    changed = _memory_of([*map(_changed_by, calls)])
    constants: set[int] = set()
    for call in calls:
        operator, arguments, options, results = call
        read = _memory_of([arguments, [*options.values()]])
        written = _memory_of(results)
        name = operator.overloadpacket.__name__
        reads_only_a_shape = name.endswith("_like") or name.startswith("new_")
        is_random = torch.Tag.nondeterministic_seeded in operator.tags
        if operator._schema.is_mutable:
            yield (
                _bound(operator, arguments, options) if written <= read else _writing_in_place(call)
            )
        elif written <= read or "empty" in name:
            continue  # a view that does not declare itself one, or memory that is yet to be filled
        elif (reads_only_a_shape or read <= constants) and not (is_random or written & changed):
            constants |= written
        else:
            yield _faster_product(call) or _writing_in_place(call)


def _changed_by(call: _Call) -> list[Any]:
    """The arguments that the operator works on in place."""
    declared = call.operator._schema.arguments
    given = (
        dict(zip((argument.name for argument in declared), call.arguments, strict=False))
        | call.options
    )
    aliased = (argument for argument in declared if argument.alias_info)
    return [given.get(argument.name) for argument in aliased if argument.alias_info.is_write]


def _writing_in_place(call: _Call) -> Step:
    operator, arguments, options, results = call
    if operator in (_aten._to_copy.default, _aten.clone.default):
        return functools.partial(Tensor.copy_, results[0], arguments[0])
    twin, outs = _out_form(operator)
    # A loss would first grow its `out` from one number to the size of the batch.
    is_loss = any(argument.name == "reduction" for argument in operator._schema.arguments)
    if len(outs) == len(results) and not is_loss and all(result is not None for result in results):
        return _bound(twin, arguments, options | dict(zip(outs, results, strict=True)))

    def compute_and_copy() -> None:
        fresh = operator(*arguments, **options)
        for kept, new in zip(results, [fresh] if isinstance(fresh, Tensor) else fresh, strict=True):
            if kept is not None:
                kept.copy_(new)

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
                copies = {key: _alias(value, torch.clone) for key, value in options.items()}
                getattr(home, name)(*_alias(arguments, torch.clone), **copies)
                _BINDINGS[kinds] = getattr(home, name)
                break
    return functools.partial(_BINDINGS[kinds], *arguments, **options)


@functools.cache
def _out_form(operator: Any) -> tuple[Any, list[str]]:
    """The overload that takes the same, and writes its results into tensors that it is given."""

    def taken(overload: Any) -> list[tuple[str, str]]:
        return [(arg.name, str(arg.type)) for arg in overload._schema.arguments if not arg.is_out]

    packet = operator.overloadpacket
    for twin in (getattr(packet, name) for name in packet.overloads()):
        outs = [
            arg.name for arg in twin._schema.arguments if arg.is_out and str(arg.type) == "Tensor"
        ]
        if outs and taken(twin) == taken(operator):
            return twin, outs
    return None, []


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


def _alias(value: Any, how: Callable[[Tensor], Tensor] = Tensor.detach) -> Any:
    if isinstance(value, list | tuple):
        return type(value)(_alias(item, how) for item in value)
    return how(value) if isinstance(value, Tensor) else value


def _memory_of(values: Any) -> set[int]:
    if isinstance(values, list | tuple):
        return set().union(*map(_memory_of, values))
    return {values.untyped_storage()._cdata} if isinstance(values, Tensor) else set()


def _faster_product(call: _Call) -> Step | None:
    """A step for a product that torch's own routine is slow at.

    A rule chooses and not a timing, so that two launches agree.
    """
    if call.operator not in (_aten.mm.default, _aten.addmm.default) or call.options:
        return None
    *biases, left, right = call.arguments
    is_large = left.numel() * right.shape[1] >= _SMALLEST_ONEDNN_PRODUCT
    is_linear = all(bias.shape == right.shape[1:] and bias.is_contiguous() for bias in biases)
    if not (is_large and is_linear and left.dtype is torch.float32 and onednn_is_faster()):
        return None
    operands: Any = (left, right.T, biases[0] if biases else None, "none", [], "")
    product = functools.partial(torch.ops.mkldnn._linear_pointwise.default, *operands)
    (result,) = call.results
    return lambda: Tensor.copy_(result, product())


@functools.cache
def onednn_is_faster() -> bool:
    """Whether oneDNN beats MKL in fp32, as it does on a Zen 5 but not on older Zens or Intel."""
    features = torch.cpu.get_capabilities()
    is_zen_5 = all(map(features.get, ("sse4a", "avx512_f", "avx_vnni")))
    return is_zen_5 and hasattr(torch.ops.mkldnn, "_linear_pointwise")
