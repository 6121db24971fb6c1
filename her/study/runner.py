"""Keeps the cores busy with a study's runs, until all have ended or it is told to stop."""

import datetime
import math
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from itertools import takewhile

import psutil

from her.base.errors import InputError
from her.base.notices import notice
from her.job.resources import memory_limit
from her.study import ranks
from her.study.cost import Cost, costs_of
from her.study.plan import PlannedRun
from her.study.process import RunProcess, find_mpirun
from her.study.status import status_of
from her.study.versions import require_one_version

_POLL_SECONDS = 0.1
_LEAST_MINUTES = 1e-6


def run_side_by_side(
    runs: Sequence[PlannedRun], cores: int, deadline: float, stop_requested: Callable[[], bool]
) -> None:
    """Start or resume each run that is not done. `deadline` is on the monotonic clock."""
    waiting = deque(run for run in runs if status_of(run).state != "done")
    if any(run.condition.ranks > 1 for run in waiting):
        find_mpirun()
    costs = costs_of(takewhile(lambda _: not stop_requested(), waiting))
    machine, done = _Machine(cores, costs), len(runs) - len(waiting)
    refusal: InputError | None = None
    first_started: dict[str, PlannedRun] = {}  # by condition
    running: list[RunProcess] = []

    def say(event: str) -> None:
        left = [*waiting, *(one.run for one in running)]
        seconds = sum(costs[one.condition.name].core_seconds for one in left) / cores
        estimate = f", about {datetime.timedelta(seconds=round(seconds))} left" if left else ""
        print(f"[{done}/{len(runs)} done{estimate}] {event}", flush=True)

    with ranks.watched() as mark:
        while waiting or running:
            minutes = (deadline - time.monotonic()) / 60
            # Even the shortest job must get further than the last.
            if stop_requested() or (minutes <= 0 and first_started):
                waiting.clear()
            if waiting and machine.has_room_for(waiting[0], [one.run for one in running]):
                run = waiting.popleft()
                limit = None if math.isinf(minutes) else max(minutes, _LEAST_MINUTES)
                try:
                    require_one_version([*first_started.values()])
                except InputError as error:
                    refusal = error
                    waiting.clear()  # those that run have the old version, and may finish
                    say("no more runs start after an edit")
                    continue
                if status_of(run).state != "done" and (new := RunProcess.start(run, limit, mark)):
                    running.append(new)
                    first_started.setdefault(run.condition.name, run)
                    say(f"{run} started")
                else:
                    say(f"{run} is left to another job")
                continue
            if stop_requested():
                ranks.ask_to_stop(mark)
            for ended in [one for one in running if one.has_ended()]:
                running.remove(ended)
                status = status_of(ended.run)
                done += status.state == "done"
                say(f"{ended.run}: {status.state}. {status.cause}".removesuffix(". "))
            time.sleep(ranks.SECONDS_BETWEEN_SIGNALS if stop_requested() else _POLL_SECONDS)
    if refusal:
        raise refusal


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
