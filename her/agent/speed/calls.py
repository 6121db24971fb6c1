"""A recorded call of one of torch's operators, and the memory that it touches."""

from collections.abc import Callable
from typing import Any, NamedTuple

from torch import Tensor

Step = Callable[[], object]


class Call(NamedTuple):
    operator: Any
    arguments: tuple[Any, ...]
    options: dict[str, Any]
    results: list[Any]

    @property
    def read(self) -> set[int]:
        return memory_of([self.arguments, [*self.options.values()]])

    @property
    def written(self) -> set[int]:
        return memory_of(self.results)

    @property
    def works_in_place(self) -> bool:
        return bool(self.operator._schema.is_mutable)

    @property
    def changed(self) -> set[int]:
        """The memory of the arguments that the operator works on in place."""
        declared = self.operator._schema.arguments
        names = (argument.name for argument in declared)
        given = dict(zip(names, self.arguments, strict=False)) | self.options
        aliased = (argument for argument in declared if argument.alias_info)
        return memory_of([given.get(each.name) for each in aliased if each.alias_info.is_write])


def with_tensors(value: Any, convert: Callable[[Tensor], Any]) -> Any:
    """The value, with each tensor in its lists, tuples and dicts converted."""
    if isinstance(value, list | tuple):
        return type(value)(with_tensors(item, convert) for item in value)
    if isinstance(value, dict):
        return {name: with_tensors(item, convert) for name, item in value.items()}
    return convert(value) if isinstance(value, Tensor) else value


def memory_of(values: Any) -> set[int]:
    if isinstance(values, list | tuple):
        return set().union(*map(memory_of, values))
    return {values.untyped_storage()._cdata} if isinstance(values, Tensor) else set()
