"""Drops the calls that a replay does not need: views, constants and repeated work.

Each loss is written as if it were alone, so two may run the same layers on the same inputs.
"""

from collections.abc import Iterator

import torch
from torch import Tensor

from her.agent.speed.calls import Call, with_tensors


def pruned(calls: list[Call]) -> list[Call]:
    changed = set().union(*(call.changed for call in calls if call.works_in_place))
    computing = [call for call in calls if call.works_in_place or _computes(call)]
    return list(_without_constants(_without_repeats(computing, changed), changed))


def _computes(call: Call) -> bool:
    """A view need not declare itself one, and `empty` gives memory that is yet to be filled."""
    return not (call.written <= call.read or "empty" in call.operator.overloadpacket.__name__)


def _is_pure(call: Call, changed: set[int]) -> bool:
    """Whether its results follow from its arguments, and stay as it leaves them."""
    is_random = torch.Tag.nondeterministic_seeded in call.operator.tags
    return not (call.works_in_place or is_random or call.written & changed)


def _without_repeats(calls: list[Call], changed: set[int]) -> Iterator[Call]:
    """Whatever would read the results of a repeated call reads those of the first."""
    firsts: dict[str, Call] = {}
    twins: dict[int, Tensor] = {}  # by the memory of a dropped result

    def redirected(view: Tensor) -> Tensor:
        twin = twins.get(view.untyped_storage()._cdata)
        if twin is None:
            return view
        place = (twin.untyped_storage(), view.storage_offset(), view.shape, view.stride())
        return view.new_empty(0).set_(*place)

    for call in calls:
        if not call.read.isdisjoint(twins):
            arguments, options = with_tensors((call.arguments, call.options), redirected)
            call = call._replace(arguments=arguments, options=options)
        first = call
        if _is_pure(call, changed) and not call.read & (changed | call.written):
            given = with_tensors((call.arguments, call.options), _place_of)
            first = firsts.setdefault(f"{call.operator}{given}", call)
        if first is call:
            yield call
            continue
        for dropped, kept in zip(call.results, first.results, strict=True):
            if dropped is not None:
                twins[dropped.untyped_storage()._cdata] = kept


def _place_of(view: Tensor) -> object:
    return (
        view.untyped_storage()._cdata,
        view.storage_offset(),
        view.shape,
        view.stride(),
        view.dtype,
    )


def _without_constants(calls: Iterator[Call], changed: set[int]) -> Iterator[Call]:
    constants: set[int] = set()
    for call in calls:
        name = call.operator.overloadpacket.__name__
        reads_only_a_shape = name.endswith("_like") or name.startswith("new_")
        if (reads_only_a_shape or call.read <= constants) and _is_pure(call, changed):
            constants |= call.written
        else:
            yield call
