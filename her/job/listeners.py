"""Hands each row of the log to TensorBoard and to the caller's function, on rank 0."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager

import numpy as np

from her.job.run import Run
from her.store.log import Row


@contextmanager
def after_each_epoch(
    run: Run, on_epoch: Callable[[Row], object] | None
) -> Iterator[Callable[[Row], bool]]:
    """A collective function that passes a row on, and tells all ranks whether to stop."""
    world, board = run.trainer.world, None

    def pass_on(row: Row) -> bool:
        if board:
            board.add(row)
        answer = on_epoch(dict(row)) if on_epoch and world.is_root else None
        # Only True stops, and not whatever a logging call happens to return.
        return world.broadcast(answer is True or answer is np.True_)

    with ExitStack() as cleanup:
        if run.trainer.config.tensorboard and world.is_root:
            from her.store.board import Board

            board = cleanup.enter_context(closing(Board(run.folder, run.log.rows)))
        yield pass_on
