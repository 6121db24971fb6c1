"""Adam and SGD over one flat vector of weights."""

from collections.abc import Sequence

import torch
from torch import Tensor

from her.arrays import State


class FlatOptimizer:
    """Steps consecutive parts of `weights`, each at its own rate, along `gradient`.

    It calls the kernel of torch's fused Adam itself. The `Optimizer` classes import torch's
    compiler, which costs each rank a second and much memory, and they sort their tensors each step.
    """

    def __init__(
        self,
        weights: Tensor,
        gradient: Tensor,
        sizes: Sequence[int],
        rates: Sequence[float],
        *,
        adam_eps: float | None,
    ) -> None:
        """With no `adam_eps`, this is plain SGD."""
        self._eps = adam_eps
        self._moments = torch.zeros(2, len(weights))
        self._steps = torch.zeros(len(sizes))
        parts = (vector.split(list(sizes)) for vector in (weights, gradient, *self._moments))
        self._parts = list(zip(*parts, self._steps, rates, strict=True))

    def step(self) -> None:
        if self._eps is not None:
            self._steps += 1
        for weights, gradient, mean, mean_square, steps, rate in self._parts:
            if self._eps is None:
                weights.add_(gradient, alpha=-rate)
                continue
            torch._fused_adam_(
                *([weights], [gradient], [mean], [mean_square], [], [steps]),
                amsgrad=False,
                beta1=0.9,
                beta2=0.999,
                lr=rate,
                weight_decay=0.0,
                eps=self._eps,
                maximize=False,
            )

    def state_dict(self) -> State:
        return {"moments": self._moments.numpy(), "steps": self._steps.numpy()}

    def load_state_dict(self, state: State) -> None:
        self._moments.copy_(torch.from_numpy(state["moments"]))
        self._steps.copy_(torch.from_numpy(state["steps"]))
