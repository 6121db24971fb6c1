"""Keeps the cores busy with a study's runs, until all have ended or it is told to stop."""

import datetime
import math
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import takewhile

import psutil

from her.base.errors import InputError
from her.base.notices import notice
from her.job.resources import memory_limit
from her.store.sources import edited, sources_of
from her.study import ranks
from her.study.cost import Cost, costs_of
from her.study.plan import PlannedRun
from her.study.process import RunProcess, find_mpirun
from her.study.status import status_of
from her.study.versions import ADVICE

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
    shares = {run.number: status_of(run).share_done for run in runs}
    waiting = deque(run for run in runs if shares[run.number] < 1)
    if any(run.condition.ranks > 1 for run in waiting):
        find_mpirun()
    configs = {run.condition.name: run.condition.config for run in waiting}
    sources = {name: sources_of(config) for name, config in configs.items()}
    edits: list[str] = []
    costs = costs_of(takewhile(lambda _: not stop_requested(), waiting))
    if not waiting or stop_requested():
        return
    machine, progress = _Machine(cores, costs), _Progress(waiting, shares, costs)
    running: list[RunProcess] = []
    has_started_one = False  # even the shortest job must get further than the last
    next_signal = 0.0
    with ranks.watched() as mark:
        while waiting or running:
            minutes = (deadline - time.monotonic()) / 60
            if stop_requested() or (minutes <= 0 and has_started_one):
                waiting.clear()
            if waiting and machine.has_room_for(waiting[0], [one.run for one in running]):
                run = waiting.popleft()
                if edits := edited(sources[run.condition.name], sources_of(run.config)):
                    waiting.clear()  # those that run have the old version, and may finish
                    progress.say(f"no more runs start after the edit of {', '.join(edits)}")
                    continue
                limit = None if math.isinf(minutes) else max(minutes, _LEAST_MINUTES)
                progress.update([run])
                if shares[run.number] < 1 and (started := RunProcess.start(run, limit, mark)):
                    running.append(started)
                    has_started_one = True
                    progress.say(f"{run} started")
                else:
                    progress.say(f"{run} is left to another job")
                continue
            if stop_requested() and time.monotonic() > next_signal:
                ranks.ask_to_stop(mark)
                next_signal = time.monotonic() + ranks.SECONDS_BETWEEN_SIGNALS
            for ended in [one for one in running if one.has_ended()]:
                progress.update(one.run for one in running)
                running.remove(ended)
                status = status_of(ended.run)
                progress.say(f"{ended.run}: {status.state}. {status.cause}".removesuffix(". "))
            if progress.is_due():
                progress.update(one.run for one in running)
                progress.say(f"{len(running)} running")
            time.sleep(_POLL_SECONDS)
    if edits:
        raise InputError(f"The study has stopped after an edit of {', '.join(edits)}. {ADVICE}")


class _Machine:
    """The cores and the memory that runs share."""

    def __init__(self, cores: int, costs: Mapping[str, Cost]) -> None:
        self._cores, self._costs = cores, costs
        self._memory = memory_limit() - psutil.Process().memory_info().rss
        self._has_told = False

    def has_room_for(self, run: PlannedRun, running: Sequence[PlannedRun]) -> bool:
        if not running:
            return True
        conditions = [one.condition for one in (*running, run)]
        if sum(one.cores for one in conditions) > self._cores:
            return False
        memory = sum(self._costs[one.name].memory for one in conditions)
        if memory > self._memory and not self._has_told:
            self._has_told = True
            notice(
                f"{len(conditions)} runs at once would need {memory / 2**30:,.1f} GiB of memory, "
                f"and there are {self._memory / 2**30:,.1f} GiB. Some cores stay idle."
            )
        return bool(memory <= self._memory)


class _Progress:
    """Plain lines, which suit a batch job's log as well as a terminal."""

    def __init__(
        self, to_do: Sequence[PlannedRun], shares: dict[int, float], costs: Mapping[str, Cost]
    ) -> None:
        self._shares, self._costs, self._n_done = shares, costs, len(shares) - len(to_do)
        self._work = sum((1 - shares[run.number]) * self._seconds(run) for run in to_do)
        self._work_done = 0.0
        self._started = self._last_line = time.monotonic()

    def update(self, runs: Iterable[PlannedRun]) -> None:
        for run in runs:
            if (before := self._shares[run.number]) < 1:
                share = self._shares[run.number] = status_of(run).share_done
                self._work_done += (share - before) * self._seconds(run)
                self._n_done += share == 1

    def is_due(self) -> bool:
        return time.monotonic() > self._last_line + _SECONDS_BETWEEN_LINES

    def say(self, event: str) -> None:
        self._last_line = time.monotonic()
        line = f"[{self._n_done}/{len(self._shares)} done"
        if self._work_done > 0 and self._n_done < len(self._shares):
            seconds = (self._last_line - self._started) * (self._work / self._work_done - 1)
            line += f", about {datetime.timedelta(seconds=round(seconds))} left"
        print(f"{line}] {event}", flush=True)

    def _seconds(self, run: PlannedRun) -> float:
        return self._costs[run.condition.name].core_seconds
