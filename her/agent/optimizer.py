"""Adam and SGD over one flat vector of weights."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import NamedTuple

import torch
from torch import Tensor
from torch.optim.adam import adam

from her.base.arrays import State

BETA1 = 0.9
BETA2 = 0.999


class LastStep(NamedTuple):
    """What the latest step did to one part of the weights. Sizes are Euclidean norms."""

    grad_norm: float  # before any clipping
    step_size: float
    eps_share: float  # of Adam's denominators, those in which epsilon is the larger term


class _Part(NamedTuple):
    """One network's views of the flat vectors."""

    weights: Tensor
    gradient: Tensor
    mean: Tensor  # Adam's first moment
    mean_square: Tensor  # and its second
    steps: Tensor


class FlatOptimizer:
    """Steps named, consecutive parts of `weights`, each at its own rate, along `gradient`.

    It uses torch's functional Adam. The `Optimizer` classes import torch's compiler, which costs
    each rank a second and much memory, and they sort their tensors each step.
    """

    def __init__(
        self,
        weights: Tensor,
        gradient: Tensor,
        sizes: Mapping[str, int],
        rates: Mapping[str, float],
        *,
        adam_eps: float | None,
        max_norm: float | None = None,
    ) -> None:
        """With `adam_eps` of None, it is plain SGD. `max_norm` clips each part's gradient."""
        self.rates = dict(rates)
        self.rate_factor = 1.0  # for all parts. The trainer sets it in each cycle.
        self._eps = adam_eps
        self._max_norm = max_norm
        self._norms_before_clipping: dict[str, float] = {}
        self._moments = weights.new_zeros(2, len(weights))
        self._steps = weights.new_zeros(len(sizes))
        vectors = (weights, gradient, *self._moments)
        views = [vector.split(list(sizes.values())) for vector in vectors]
        self._parts = dict(zip(sizes, map(_Part, *views, self._steps), strict=True))

    def step(self, is_due: Callable[[str], bool] = lambda name: True) -> None:
        by_rate = defaultdict(list)
        for name in filter(is_due, self._parts):
            part = self._parts[name]
            if self._max_norm:
                self._norms_before_clipping[name] = _clip(part.gradient, self._max_norm)
            by_rate[self.rates[name] * self.rate_factor].append(part)
        for rate, parts in by_rate.items():  # a call of Adam costs more than its arithmetic
            if self._eps is None:
                _sgd_step(parts, rate)
            else:
                _adam_step(parts, rate, self._eps)

    def forget(self, places: Tensor) -> None:
        """Drop Adam's momentum for these weights. Its scale stays, or the next step would jump."""
        self._moments[0, places] = 0

    def last_step(self, name: str) -> LastStep:
        """Reconstruct the latest step from the gradient and the moments that it left."""
        part = self._parts[name]
        direction = part.gradient
        eps_share = 0.0
        if self._eps is not None:
            scales = (part.mean_square / (1 - BETA2 ** int(part.steps))).sqrt_()
            eps_share = int((scales < self._eps).count_nonzero()) / len(scales)
            direction = part.mean / (1 - BETA1 ** int(part.steps)) / scales.add_(self._eps)
        return LastStep(
            grad_norm=self._norms_before_clipping.get(name) or _norm(part.gradient),
            step_size=self.rates[name] * self.rate_factor * _norm(direction),
            eps_share=eps_share,
        )

    def state_dict(self) -> State:
        moments = self._moments.cpu().numpy()
        steps = self._steps.cpu().numpy()
        return {"moments": moments, "steps": steps, "rates": self.rates}

    def load_state_dict(self, state: State) -> None:
        self._moments.copy_(torch.from_numpy(state["moments"]))
        self._steps.copy_(torch.from_numpy(state["steps"]))
        self.rates.update(state["rates"])


def _sgd_step(parts: list[_Part], rate: float) -> None:
    for part in parts:
        part.weights.add_(part.gradient, alpha=-rate)


def _adam_step(parts: list[_Part], rate: float, eps: float) -> None:
    adam(
        params=[part.weights for part in parts],
        grads=[part.gradient for part in parts],
        exp_avgs=[part.mean for part in parts],
        exp_avg_sqs=[part.mean_square for part in parts],
        max_exp_avg_sqs=[],
        state_steps=[part.steps for part in parts],
        fused=True,
        amsgrad=False,
        beta1=BETA1,
        beta2=BETA2,
        lr=rate,
        weight_decay=0.0,
        eps=eps,
        maximize=False,
    )


def _clip(gradient: Tensor, max_norm: float) -> float:
    """Scale the gradient down to this norm if it is longer, and return the norm that it had."""
    norm = _norm(gradient)
    if norm > max_norm:
        gradient *= max_norm / norm
    return norm


def _norm(vector: Tensor) -> float:
    return float(torch.linalg.vector_norm(vector, dtype=torch.float64))
