"""Sums and means over workers, however the workers are spread over the ranks."""

import math
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from mpi_utils.world import World

LrScaling = Literal["none", "linear", "sqrt"]


def scaled_learning_rate(rate: float, scaling: LrScaling, n_workers: int) -> float:
    """The rate that the optimiser uses."""
    factors = {"none": 1, "linear": n_workers, "sqrt": math.sqrt(n_workers)}
    return rate * factors[scaling]


class WorkerSum:
    """A vector that is summed over all workers, again and again, in buffers made once.

    Write into the rows of `parts`, then call `reduce`; the sum is in `total`. An ordered sum has a
    part for each local worker and adds them in worker order, so its bits do not depend on the
    ranks. Otherwise there is one part, the sum over the local workers, and one in-place Allreduce.
    """

    def __init__(self, world: World, n_workers: int, size: int, *, ordered: bool) -> None:
        self._world = world
        self.total = np.zeros(size, np.float32)
        self._table = np.zeros((n_workers, size), np.float32) if ordered else None
        if self._table is None:
            self.parts = self.total[None]
        else:
            share = world.share(n_workers)
            self.parts = self._table[share.start : share.stop]

    def reduce(self) -> None:
        if self._table is None:
            self._world.sum_in_place(self.total)
            return
        self._world.fill_rows(self._table)
        self.total[:] = self._table[0]
        for row in self._table[1:]:
            self.total += row


def gather_by_worker(world: World, n_workers: int, rows: list[NDArray[Any]]) -> NDArray[np.float64]:
    """A float64 table with every worker's row, from the rows of this rank's workers."""
    table = np.empty((n_workers, len(rows[0])))
    share = world.share(n_workers)
    table[share.start : share.stop] = rows
    world.fill_rows(table)
    return table
