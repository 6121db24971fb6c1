"""The training loop."""

from collections.abc import Callable

from her.base.notices import warn
from her.job.console import Console
from her.job.flatness import why_flat
from her.job.run import Run
from her.store.log import Row


def train_until_done(
    run: Run,
    console: Console,
    stop_requested: Callable[[], bool],
    on_epoch: Callable[[Row], bool],
) -> bool:
    """Train to the end of the budget and return True, or save on request and return False."""
    trainer, counters, config = run.trainer, run.trainer.counters, run.trainer.config
    has_warned = not trainer.world.is_root
    while not counters.is_finished(config):
        while not counters.is_epoch_over(config):
            trainer.run_cycle()
            console.show_cycle(counters)
            # Asked after the cycle, so that even the shortest job gets further than the last.
            if trainer.world.any(stop_requested()):
                run.save()
                return False

        row = run.close_epoch()
        if counters.epoch % config.save_interval == 0 or counters.is_finished(config):
            run.save()
        # After saving: under `mpirun | head`, a line that nobody reads gets the ranks killed.
        console.show_epoch(row, counters)
        if not has_warned and (word := why_flat(run.log.rows, counters.is_finished(config))):
            has_warned = True
            warn(word)
        if on_epoch(row) and not counters.is_finished(config):
            run.save()
            return False
    return True
