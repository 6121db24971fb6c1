"""Running mean and standard deviation of the networks' inputs."""

import numpy as np

from her.base.arrays import Array, State

STD_FLOOR = 0.01
_ROWS_BEHIND_A_POLICY = 100_000  # a policy file does not say


class Normalizer:
    """Scales inputs to zero mean and unit variance, and clips them."""

    def __init__(self, size: int, clip: float) -> None:
        self.clip = clip
        self.totals = np.zeros(1 + 2 * size)
        self.mean = np.zeros(size, np.float32)
        self.std = np.ones(size, np.float32)

    def __call__(self, values: Array) -> Array:
        scaled: Array = values - self.mean
        scaled /= self.std
        return scaled.clip(-self.clip, self.clip, out=scaled)

    @staticmethod
    def sums_of(values: Array) -> Array:
        """The count, sums and sums of squares of some rows, as one float64 vector."""
        values = values.astype(np.float64)
        return np.concatenate([[len(values)], values.sum(axis=0), (values**2).sum(axis=0)])

    def add(self, sums: Array) -> None:
        self.totals += sums
        if count := self.totals[0]:
            mean, mean_square = np.split(self.totals[1:] / count, 2)
            self.mean[:] = mean
            self.std[:] = np.sqrt(np.maximum(mean_square - mean**2, STD_FLOOR**2))

    def start_from(self, other: "Normalizer") -> None:
        mean, std = other.mean.astype(np.float64), other.std.astype(np.float64)
        self.totals[:] = 0
        self.add(_ROWS_BEHIND_A_POLICY * np.concatenate([[1], mean, mean**2 + std**2]))

    def state_dict(self) -> State:
        return {"totals": self.totals}

    def load_state_dict(self, state: State) -> None:
        self.totals[:] = 0
        self.add(state["totals"])
