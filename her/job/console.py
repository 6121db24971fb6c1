"""What a run shows while it trains."""

import datetime
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from her.base.callers import caller
from her.config.settings import budget_of
from her.job.gauges import Gauge, gauge
from her.job.run import Run
from her.job.summary import summary
from her.store.log import Row


class _Position(NamedTuple):
    seconds: float
    amount: int  # of steps, or with a dataset of updates
    fraction_done: float


class Console:
    """A summary, then a line an epoch, above a progress bar if there is one. Only rank 0 speaks."""

    def __init__(self, run: Run, shown: Gauge, *, is_held: bool) -> None:
        """The caller of a run that `is_held` goes on in Python, and needs no command."""
        self._run = run
        self._settings = run.trainer.settings
        self._counters = run.trainer.counters
        self._unit = "updates" if self._settings.dataset else "steps"
        self._at_start = self._position()
        self._gauge = shown
        self._is_held = is_held
        self._success = "-"

    def show_summary(self) -> None:
        if not self._counters.is_finished(self._settings):
            self._say(summary(self._run))

    def show_start(self, success_rate: float) -> None:
        self._success = f"{success_rate:.3f}"
        self._say(f"start  success {self._success}  {self._unit} {self._at_start.amount:,}")

    def show_cycle(self) -> None:
        text = f"success {self._success}  {self._pace()}"
        self._gauge.show_progress(self._position().fraction_done, text)

    def show_epoch(self, row: Row) -> None:
        if not self._run.trainer.world.is_root:
            return
        self._success = f"{row['success_rate']:.3f}" if "success_rate" in row else "-"
        column, budget = budget_of(self._settings)
        out_of = f"/{budget}" if column == "epoch" else ""
        if not self._gauge.shows_epochs:
            self._say(f"epoch {row['epoch']}{out_of}  success {self._success}  {self._pace()}")
        self._show_a_change_of_waypoints(row)
        self.show_cycle()
        self._gauge.show_log(self._run.log.rows)

    def show_end(self, *, finished: bool) -> None:
        now = self._position()
        arguments = shlex.quote(str(self._run.folder))
        if self._needs_imports(to_resume=not finished):
            arguments += " --allow-import"
        if finished:
            news = f"Finished: {now.amount:,} {self._unit} in {_clock(now.seconds)}."
            advice = f"Evaluate it with: her eval {arguments}"
        else:
            news = f"Saved and stopped at {now.amount:,} {self._unit}."
            advice = f"Resume with: her train --resume {arguments}"
        self._say(news if self._is_held else f"{news} {advice}")

    def _show_a_change_of_waypoints(self, row: Row) -> None:
        earlier = self._run.log.rows[-2:-1]
        were_on = any(before.get("landmarks") for before in earlier)
        if bool(row.get("landmarks")) != were_on:
            state = "off" if were_on else f"on, with {row['landmarks']:.0f} landmarks"
            self._say(f"Waypoints are {state}. {row['detour_rate']:.0%} of goals need a detour.")

    def _needs_imports(self, *, to_resume: bool) -> bool:
        settings = self._settings
        if settings.env_wrappers or ":" in settings.env_name:
            return True
        if to_resume:
            return bool(settings.plugins) or ":" in settings.replay_strategy + settings.algorithm
        policy = self._run.trainer.replica.policy
        return bool(policy.own_actor or policy.own_encoder or policy.own_memory)

    def _pace(self) -> str:
        """Speed and time left, from this job alone: an earlier one may have had other hardware."""
        now = self._position()
        seconds = now.seconds - self._at_start.seconds
        rate = (now.amount - self._at_start.amount) / seconds
        progress = now.fraction_done - self._at_start.fraction_done
        left = seconds * (1 - now.fraction_done) / progress if progress > 0 else 0
        return f"{self._unit} {now.amount:,}  {rate:,.0f} {self._unit}/s  {_clock(left)} left"

    def _position(self) -> _Position:
        counters = self._counters
        count = counters.updates if self._settings.dataset else counters.env_steps
        fraction_done = min(counters.fraction_done(self._settings), 1.0)
        return _Position(counters.wall_time, count, fraction_done)

    def _say(self, text: str) -> None:
        if self._run.trainer.world.is_root and not caller().is_quiet:
            print(text, flush=True)


@contextmanager
def console_for(run: Run, *, is_held: bool) -> Iterator[Console]:
    with gauge() as shown:
        yield Console(run, shown, is_held=is_held)


def _clock(seconds: float) -> str:
    return str(datetime.timedelta(seconds=round(seconds)))
