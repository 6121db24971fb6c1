"""The state of an exported policy: one vector for each episode, which begins as zeros."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from her.agent.policy import Policy
from her.agent.state import own_state_size


class StateParts(NamedTuple):
    """What `PolicyState` keeps. The first four have the earlier steps, as (rows, steps, ...)."""

    values: Tensor  # the raw inputs whose past is seen
    planes: Tensor  # likewise, the pixels
    actions: Tensor
    is_real: Tensor
    own: Tensor

    @classmethod
    def of(cls, state: Tensor, policy: Policy) -> "StateParts":
        shapes = _shapes(policy)
        flat = state.split([math.prod(shape) for shape in shapes], dim=1)  # type: ignore[no-untyped-call]
        rows = state.shape[0]
        return cls(*(part.reshape(rows, *shape) for part, shape in zip(flat, shapes, strict=True)))

    def joined(self) -> Tensor:
        return torch.cat([part.flatten(1).to(self.values.dtype) for part in self], dim=1)

    def window(self, earlier: Tensor, present: Tensor) -> Tensor:
        """Append the present step to one of the first two parts. At the start, it fills all."""
        present = present[:, None].to(earlier.dtype)
        has_begun = self.is_real[:, -1].reshape(-1, *[1] * (earlier.ndim - 1)) > 0
        return torch.cat([torch.where(has_begun, earlier, present), present], dim=1)

    def after_step(self, values: Tensor, planes: Tensor, action: Tensor) -> "StateParts":
        """Drop the oldest step. `values` and `planes` are whole windows."""
        return self._replace(
            values=values[:, 1:],
            planes=planes[:, 1:],
            actions=torch.cat([self.actions[:, 1:], action[:, None].to(values.dtype)], dim=1),
            is_real=torch.nn.functional.pad(self.is_real[:, 1:], (0, 1), value=1.0),
        )


def state_size(policy: Policy) -> int:
    return sum(map(math.prod, _shapes(policy)))


def _shapes(policy: Policy) -> list[tuple[int, ...]]:
    inputs = policy.inputs
    history = inputs.history
    steps = history.length - 1 if history else 0
    n_planes = len(history.planes) if history else 0
    return [
        (steps, len(inputs.recalled)),
        (steps, n_planes, *policy.layout.image_size(inputs.images)),
        (steps, policy.layout.action_size),
        (steps,),
        (own_state_size(policy.actor),),
    ]
