"""Running mean and standard deviation of the networks' inputs."""

import numpy as np

from her.agent.inputs import Inputs
from her.base.arrays import Array, State, clipped
from her.envs.scales import Scales

# The deviation of an input that has never varied, so that the networks see 0 whatever it is.
_UNHEEDED = 1e30
_ROUNDING = 4 * np.finfo(np.float64).eps
_ROWS_BEHIND_A_POLICY = 100_000  # a policy file does not say


class Normalizer:
    """Scales inputs to zero mean and unit variance, clips them, and only then rounds them."""

    def __init__(self, mean: Array, std: Array, clip: float) -> None:
        self.mean, self.std, self.clip = mean, std.astype(np.float32), clip
        self.totals = np.zeros(1 + 2 * len(mean))
        # Sums are taken about the centres, where squares keep their digits.
        self._centres, self._floors, self._roundings = np.zeros((3, len(mean)))

    @classmethod
    def for_task(cls, inputs: Inputs, scales: Scales, clip: float) -> "Normalizer":
        normalizer = cls(np.zeros(len(inputs), scales.dtype), np.ones(len(inputs)), clip)
        floors = scales.floors
        normalizer._floors[:] = floors if isinstance(floors, float) else inputs.widest_of(floors)
        if scales.centres:
            normalizer._centres[:] = inputs(np.array(scales.centres), scales.dtype)
            normalizer._roundings[:] = _ROUNDING * inputs.widest_of(np.abs(scales.centres))
            normalizer._set(0.0, inputs.widest_of(scales.spreads) ** 2)
        return normalizer

    def __call__(self, values: Array) -> Array:
        scaled: Array = values - self.mean
        scaled /= self.std
        return clipped(scaled, self.clip).astype(np.float32, copy=False)

    def sums_of(self, values: Array) -> Array:
        """The count, sums and sums of squares of some rows, as one float64 vector."""
        values = values - self._centres
        return np.concatenate([[len(values)], values.sum(axis=0), (values**2).sum(axis=0)])

    def add(self, sums: Array) -> None:
        self.totals += sums
        if count := self.totals[0]:
            mean, mean_square = np.split(self.totals[1:] / count, 2)
            self._set(mean, mean_square - mean**2)

    def start_from(self, other: "Normalizer") -> None:
        variances = np.where(other.std < _UNHEEDED / 2, other.std.astype(np.float64), 0) ** 2
        self._centres[:], self.totals[:] = other.mean, 0
        self._floors[:] = np.minimum(self._floors, np.sqrt(variances))
        self.add(_ROWS_BEHIND_A_POLICY * np.concatenate([[1], 0 * variances, variances]))

    def state_dict(self) -> State:
        return {"totals": self.totals, "scales": [self._centres, self._floors, self._roundings]}

    def load_state_dict(self, state: State) -> None:
        self._centres[:], self._floors[:], self._roundings[:] = state["scales"]
        self.totals[:] = 0
        self.add(state["totals"])

    def _set(self, means: Array | float, variances: Array) -> None:
        deviations = np.sqrt(np.maximum(variances, self._floors**2))
        self.mean[:] = self._centres + means
        self.std[:] = np.where(deviations > self._roundings + 1 / _UNHEEDED, deviations, _UNHEEDED)
