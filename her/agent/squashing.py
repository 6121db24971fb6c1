"""Remembers what an action was before its tanh. Beyond about 9, float32 cannot work that back."""

from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

_JUST_BELOW_ONE = 1 - 1e-6


def squashed(values: Tensor) -> Tensor:
    actions: Any = torch.tanh(values)
    actions.before_tanh = values
    return actions  # type: ignore[no-any-return]


def before_tanh(actions: Tensor) -> Tensor:
    """The values whose tanh these actions are. For an actor with no tanh, they are inferred."""
    if hasattr(actions, "before_tanh"):
        return actions.before_tanh  # type: ignore[no-any-return]
    return torch.atanh(actions * _JUST_BELOW_ONE)


class EveryTanhRemembered(TorchFunctionMode):
    """Within it, a user's actor is `squashed` too, however it spells its tanh."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in (torch.tanh, Tensor.tanh) and not kwargs:
            return squashed(*args)
        return func(*args, **(kwargs or {}))
