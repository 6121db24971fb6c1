"""Adam and SGD over one flat vector of weights."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import torch
from torch import Tensor

from her.base.arrays import State

BETA1, BETA2 = 0.9, 0.999


class LastStep(NamedTuple):
    """What the latest step did to one part of the weights. Sizes are Euclidean norms."""

    grad_norm: float
    step_size: float
    eps_share: float  # of Adam's denominators, those in which epsilon is the larger term


class FlatOptimizer:
    """Steps named, consecutive parts of `weights`, each at its own rate, along `gradient`.

    It calls the kernel of torch's fused Adam itself. The `Optimizer` classes import torch's
    compiler, which costs each rank a second and much memory, and they sort their tensors each step.
    """

    def __init__(
        self,
        weights: Tensor,
        gradient: Tensor,
        sizes: Mapping[str, int],
        rates: Mapping[str, float],
        *,
        adam_eps: float | None,
    ) -> None:
        """With `adam_eps` of None, the optimiser is plain SGD."""
        self._eps, self.rates = adam_eps, dict(rates)
        self.rate_factor = 1.0  # for all parts. The trainer sets it in each cycle.
        self._moments = weights.new_zeros(2, len(weights))
        self._steps = weights.new_zeros(len(sizes))
        parts = (one.split(list(sizes.values())) for one in (weights, gradient, *self._moments))
        self._parts = dict(zip(sizes, zip(*parts, self._steps, strict=True), strict=True))

    def step(self, is_due: Callable[[str], bool] = lambda name: True) -> None:
        for name in filter(is_due, self._parts):
            weights, gradient, mean, mean_square, steps = self._parts[name]
            rate = self.rates[name] * self.rate_factor
            if self._eps is None:
                weights.add_(gradient, alpha=-rate)
                continue
            torch._fused_adam_(
                *([weights], [gradient], [mean], [mean_square], [], [steps.add_(1)]),
                amsgrad=False,
                beta1=BETA1,
                beta2=BETA2,
                lr=rate,
                weight_decay=0.0,
                eps=self._eps,
                maximize=False,
            )

    def forget(self, places: Tensor) -> None:
        """Drop Adam's momentum for these weights. Its scale stays, or the next step would jump."""
        self._moments[0, places] = 0

    def last_step(self, name: str) -> LastStep:
        """Reconstruct the latest step from the gradient and the moments that it left."""
        _, gradient, mean, mean_square, steps = self._parts[name]
        direction, eps_share = gradient, 0.0
        if self._eps is not None:
            scales = (mean_square / (1 - BETA2 ** int(steps))).sqrt_()
            eps_share = int((scales < self._eps).count_nonzero()) / len(scales)
            direction = mean / (1 - BETA1 ** int(steps)) / scales.add_(self._eps)
        size = self.rates[name] * self.rate_factor * _norm(direction)
        return LastStep(_norm(gradient), size, eps_share)

    def state_dict(self) -> State:
        moments, steps = self._moments.cpu().numpy(), self._steps.cpu().numpy()
        return {"moments": moments, "steps": steps, "rates": self.rates}

    def load_state_dict(self, state: State) -> None:
        self._moments.copy_(torch.from_numpy(state["moments"]))
        self._steps.copy_(torch.from_numpy(state["steps"]))
        self.rates.update(state["rates"])


def _norm(vector: Tensor) -> float:
    return float(torch.linalg.vector_norm(vector, dtype=torch.float64))
