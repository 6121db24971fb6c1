"""Adam and SGD over one flat vector of weights."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from her.arrays import State

_BETA1, _BETA2 = 0.9, 0.999


class LastStep(NamedTuple):
    """What the latest step did to one part of the weights. Sizes are Euclidean norms."""

    grad_norm: float
    step_size: float
    eps_share: float  # of Adam's denominators, those in which epsilon is the larger term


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
                beta1=_BETA1,
                beta2=_BETA2,
                lr=rate,
                weight_decay=0.0,
                eps=self._eps,
                maximize=False,
            )

    def last_steps(self) -> list[LastStep]:
        """One for each part, worked out from the gradient and the moments that it left."""
        found = []
        for _, gradient, mean, mean_square, steps, rate in self._parts:
            direction, eps_share = gradient, 0.0
            if self._eps is not None:
                scales = (mean_square / (1 - _BETA2 ** int(steps))).sqrt_()
                eps_share = int((scales < self._eps).count_nonzero()) / len(scales)
                direction = mean / (1 - _BETA1 ** int(steps)) / scales.add_(self._eps)
            found.append(LastStep(_norm(gradient), rate * _norm(direction), eps_share))
        return found

    def state_dict(self) -> State:
        return {"moments": self._moments.numpy(), "steps": self._steps.numpy()}

    def load_state_dict(self, state: State) -> None:
        self._moments.copy_(torch.from_numpy(state["moments"]))
        self._steps.copy_(torch.from_numpy(state["steps"]))


def _norm(vector: Tensor) -> float:
    return float(torch.linalg.vector_norm(vector, dtype=torch.float64))
