"""Keeps the cores busy with a study's runs, until all have ended or it is told to stop."""

import datetime
import math
import time
from collections.abc import Callable, Sequence

from her.study.cost import costs_of
from her.study.plan import PlannedRun
from her.study.process import RunProcess, find_mpirun
from her.study.status import standing_of

_POLL_SECONDS = 0.1
_SECONDS_BETWEEN_LINES = 60
_LEAST_MINUTES = 1e-6


def run_side_by_side(
    runs: Sequence[PlannedRun],
    cores: int,
    deadline: float,
    stop_requested: Callable[[], bool],
) -> None:
    """Start or resume each run that is not done. `deadline` is on the monotonic clock."""
    waiting = [run for run in runs if standing_of(run).status != "done"]
    if any(run.condition.ranks > 1 for run in waiting):
        find_mpirun()
    progress, running = _Progress(waiting, len(runs)), list[RunProcess]()
    has_started_one = False  # even the shortest job must get further than the last
    try:
        while waiting or running:
            minutes = (deadline - time.monotonic()) / 60
            if stop_requested() or (minutes <= 0 and has_started_one):
                waiting.clear()
            busy = sum(one.run.condition.cores for one in running)
            if waiting and (not running or busy + waiting[0].condition.cores <= cores):
                run = waiting.pop(0)
                limit = None if math.isinf(minutes) else max(minutes, _LEAST_MINUTES)
                if standing_of(run).status != "done" and (started := RunProcess.start(run, limit)):
                    running.append(started)
                    has_started_one = True
                    progress.say(f"{run} started")
                else:
                    progress.say(f"{run} is left to another job")
                continue
            for one in running.copy():
                if one.has_ended():
                    running.remove(one)
                    standing = standing_of(one.run)
                    progress.say(f"{one.run}: {standing.status}. {standing.cause}".strip(". "))
                elif stop_requested():
                    one.ask_to_stop()
            progress.say_if_due(f"{len(running)} running")
            time.sleep(_POLL_SECONDS)
    finally:
        for one in running:
            one.kill()


class _Progress:
    """Plain lines, which suit a batch job's log as well as a terminal."""

    def __init__(self, runs: Sequence[PlannedRun], n_all: int) -> None:
        self._runs, self._n_all = list(runs), n_all
        self._costs = costs_of(runs)
        self._shares = {run.number: standing_of(run).share_done for run in runs}
        self._work = self._work_left()
        self._started = self._last_line = time.monotonic()

    def say(self, event: str) -> None:
        for run in self._runs:
            if self._shares[run.number] < 1 and run.folder.exists():
                self._shares[run.number] = standing_of(run).share_done
        self._last_line, left = time.monotonic(), self._work_left()
        done = self._n_all - sum(share < 1 for share in self._shares.values())
        line = f"[{done}/{self._n_all} done"
        if 0 < left < self._work:
            seconds = (self._last_line - self._started) * left / (self._work - left)
            line += f", about {datetime.timedelta(seconds=round(seconds))} left"
        print(f"{line}] {event}", flush=True)

    def say_if_due(self, event: str) -> None:
        if time.monotonic() > self._last_line + _SECONDS_BETWEEN_LINES:
            self.say(event)

    def _work_left(self) -> float:
        return sum(
            (1 - self._shares[run.number]) * self._costs[run.condition.name].core_seconds
            for run in self._runs
        )
