"""Keeps the cores busy with a study's runs, until all have ended or it is told to stop."""

import math
import time
from collections import deque
from collections.abc import Callable, Sequence
from itertools import takewhile

import psutil

from her.base.callers import caller
from her.base.errors import InputError, notice
from her.job.resources import memory_limit
from her.study import ranks
from her.study.cost import costs_of
from her.study.plan import PlannedRun
from her.study.process import RunProcess, launcher
from her.study.status import status_of
from her.study.versions import require_one_version

_POLL_SECONDS = 0.1
_LEAST_MINUTES = 1e-6


def run_side_by_side(
    runs: Sequence[PlannedRun], cores: int, deadline: float, stop_requested: Callable[[], bool]
) -> None:
    """Start or resume each run that is not done. `deadline` is on the monotonic clock."""
    waiting = deque(run for run in runs if status_of(run).state != "done")
    most_ranks = max((run.condition.ranks for run in waiting), default=1)
    launcher(most_ranks)  # This refuses now if an mpirun is needed and there is none.
    pool = _Pool(runs, waiting, cores, stop_requested)
    refusal = None
    with ranks.watched() as (mark, ask_to_stop):
        while waiting or pool.running:
            minutes_left = (deadline - time.monotonic()) / 60
            if stop_requested():
                waiting.clear()
                ask_to_stop()
            elif minutes_left <= 0 and pool.first_started:
                # One run always starts, so that even the shortest job gets further than the last.
                waiting.clear()
            elif waiting and pool.has_room_for(waiting[0]):
                try:
                    require_one_version(list(pool.first_started.values()))
                except InputError as error:
                    # The runs that have started have the old version, and may finish.
                    refusal = error
                    waiting.clear()
                    pool.say("no more runs start after an edit")
                else:
                    pool.start(waiting.popleft(), minutes_left, mark)
                continue
            pool.remove_ended()
            time.sleep(_POLL_SECONDS)
    if refusal:
        raise refusal


class _Pool:
    """The processes that are running, and the cores and the memory that they share."""

    def __init__(
        self,
        runs: Sequence[PlannedRun],
        waiting: Sequence[PlannedRun],
        cores: int,
        stop_requested: Callable[[], bool],
    ) -> None:
        self.running: list[RunProcess] = []
        self.first_started: dict[str, PlannedRun] = {}  # The key is the condition's name.
        self._n_runs = len(runs)
        self._n_done = len(runs) - len(waiting)
        self._cores = cores
        # Measuring the costs is slow, so a request to stop ends that too.
        self._costs = costs_of(takewhile(lambda _: not stop_requested(), waiting))
        self._memory = memory_limit() - psutil.Process().memory_info().rss

        largest_run = max((cost.memory or 0 for cost in self._costs.values()), default=0)
        if min(cores, len(waiting)) * largest_run > self._memory:
            gib = self._memory / 2**30
            notice(f"The {gib:,.1f} GiB of memory may not hold a run for every core.")

    def has_room_for(self, run: PlannedRun) -> bool:
        if not self.running:
            return True
        conditions = [process.run.condition for process in self.running]
        conditions.append(run.condition)
        costs = [self._costs[condition.name] for condition in conditions]
        if any(cost.runs_alone for cost in costs):
            return False
        cores = sum(condition.ranks * condition.config.threads for condition in conditions)
        memory = sum(cost.memory or 0 for cost in costs)
        return cores <= self._cores and memory <= self._memory

    def start(self, run: PlannedRun, minutes_left: float, mark: str) -> None:
        """Start the run, unless another job has it or has finished it meanwhile."""
        minutes = None if math.isinf(minutes_left) else max(minutes_left, _LEAST_MINUTES)
        process = None
        if status_of(run).state != "done":
            process = RunProcess.start(run, minutes, mark)
        if process is None:
            self.say(f"{run} is left to another job")
            return
        self.running.append(process)
        self.first_started.setdefault(run.condition.name, run)
        self.say(f"{run} started")

    def remove_ended(self) -> None:
        ended = [process for process in self.running if process.has_ended()]
        for process in ended:
            self.running.remove(process)
            status = status_of(process.run)
            if status.state == "done":
                self._n_done += 1
            self.say(f"{process.run}: {status.state}. {status.cause}".removesuffix(". "))

    def say(self, event: str) -> None:
        if not caller().is_quiet:
            print(f"[{self._n_done}/{self._n_runs} done] {event}", flush=True)
