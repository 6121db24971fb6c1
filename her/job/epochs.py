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
    try:
        return _train(run, console, stop_requested, on_epoch)
    except Exception as error:
        # A robot's steps are dear, and no resume could take the same ones again.
        if run.plan.task.is_single and getattr(error, "raised_on_all_ranks", False):
            run.save()
            console.show_end(finished=False)
        raise


def _train(
    run: Run,
    console: Console,
    stop_requested: Callable[[], bool],
    on_epoch: Callable[[Row], bool],
) -> bool:
    trainer, counters, config = run.trainer, run.trainer.counters, run.trainer.config
    at_start = None
    if config.init_from and config.n_test_rollouts and not counters.updates:
        at_start = run.evaluate()["success_rate"]
        console.show_start(at_start)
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
        is_finished = counters.is_finished(config)
        if not has_warned and (word := why_flat(run.log.rows, is_finished, at_start)):
            has_warned = True
            warn(word)
        if on_epoch(row) and not is_finished:
            run.save()
            return False
    return True
