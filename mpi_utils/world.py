"""The ranks of a job, and the few things that they do together."""

import socket
import time
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from mpi_utils import launcher

T = TypeVar("T")

_SPIN_SECONDS = 0.0002
_LONGEST_SLEEP_SECONDS = 0.002


def share_of(n_workers: int, n_ranks: int, rank: int) -> range:
    """The contiguous workers of a rank. Rank 0 has other duties, so spare ones go to the last."""
    return range(rank * n_workers // n_ranks, (rank + 1) * n_workers // n_ranks)


class World:
    """All ranks of a job. Every method but `share` is collective: all ranks call it, in order.

    `World()` is a single process, and touches no MPI library.
    """

    def __init__(self, mpi: Any = None) -> None:
        self._mpi = mpi
        self._comm = mpi.COMM_WORLD if mpi else None
        self.rank: int = self._comm.Get_rank() if self._comm else 0
        self.size: int = self._comm.Get_size() if self._comm else 1
        self.is_root = self.rank == 0
        self.library = launcher.library_name() if mpi else None
        self.hosts = self.gather(socket.gethostname())  # This lists each rank's host.
        self.distinct_hosts = list(dict.fromkeys(self.hosts))

    @classmethod
    def start(cls) -> "World":
        """Join the launcher's job, if there is one."""
        return cls(launcher.start_library() if launcher.needs_mpi() else None)

    def share(self, n_workers: int) -> range:
        """The workers that this rank hosts."""
        return share_of(n_workers, self.size, self.rank)

    def sum_in_place(self, values: NDArray[Any]) -> None:
        """Replace `values` by its sum over the ranks."""
        if self._comm:
            self.wait()
            self._comm.Allreduce(self._mpi.IN_PLACE, values)

    def fill_rows(self, table: NDArray[Any]) -> None:
        """Complete a table with a row for each worker, of which this rank has filled its own."""
        if self._comm:
            shares = (share_of(len(table), self.size, rank) for rank in range(self.size))
            counts = [len(share) * table.shape[1] for share in shares]
            self.wait()
            self._comm.Allgatherv(self._mpi.IN_PLACE, [table, counts])

    def any(self, flag: bool) -> bool:
        """Whether the flag is set on any rank."""
        votes = np.array([flag], dtype=np.int64)
        self.sum_in_place(votes)
        return bool(votes[0])

    def gather(self, value: T) -> list[T]:
        """Every rank's value, in rank order."""
        self.wait()
        return list(self._comm.allgather(value)) if self._comm else [value]

    def broadcast(self, value: T | None) -> T:
        """Return rank 0's value. Rank 0 keeps its own object, since pickling may lose a part."""
        self.wait()
        received = self._comm.bcast(value) if self._comm else value
        return cast(T, value if self.is_root else received)

    def wait(self) -> None:
        """A barrier that soon sleeps. MPI's own spins, which takes cores from the ranks at work."""
        if not self._comm:
            return
        request = self._comm.Ibarrier()
        start = time.perf_counter()
        while not request.Test():
            waited = time.perf_counter() - start
            if waited > _SPIN_SECONDS:
                time.sleep(min(waited / 20, _LONGEST_SLEEP_SECONDS))

    def abort(self, status: int) -> None:
        """End every rank of the job. One rank may call this alone."""
        if self._comm:
            self._comm.Abort(status)
