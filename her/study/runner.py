"""Keeps the cores busy with a study's runs, until all have ended or it is told to stop."""

import math
import time
from collections import deque
from collections.abc import Callable, Sequence
from itertools import takewhile

import psutil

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
    launcher(max((run.condition.ranks for run in waiting), default=1))  # refuses if there is none
    costs = costs_of(takewhile(lambda _: not stop_requested(), waiting))
    needs = {name: cost.memory or 0 for name, cost in costs.items()}
    memory, done = memory_limit() - psutil.Process().memory_info().rss, len(runs) - len(waiting)
    if min(cores, len(waiting)) * max(needs.values(), default=0) > memory:
        notice(f"The {memory / 2**30:,.1f} GiB of memory may not hold a run for every core.")
    first_started: dict[str, PlannedRun] = {}  # by condition
    running: list[RunProcess] = []
    refusal = None

    def has_room_for(run: PlannedRun) -> bool:
        conditions = [run.condition, *(one.run.condition for one in running)]
        has_cores = sum(one.ranks * one.config.threads for one in conditions) <= cores
        has_memory = sum(needs[one.name] for one in conditions) <= memory
        may_share = not any(costs[one.name].runs_alone for one in conditions)
        return not running or (has_cores and has_memory and may_share)

    def say(event: str) -> None:
        print(f"[{done}/{len(runs)} done] {event}", flush=True)

    with ranks.watched() as (mark, ask_to_stop):
        while waiting or running:
            minutes = (deadline - time.monotonic()) / 60
            if stop_requested():
                waiting.clear()
                ask_to_stop()
            elif minutes <= 0 and first_started:  # even the shortest job gets further than the last
                waiting.clear()
            elif waiting and has_room_for(waiting[0]):
                try:
                    require_one_version([*first_started.values()])
                except InputError as error:
                    refusal = error
                    waiting.clear()  # those that run have the old version, and may finish
                    say("no more runs start after an edit")
                    continue
                run = waiting.popleft()
                limit = None if math.isinf(minutes) else max(minutes, _LEAST_MINUTES)
                if new := status_of(run).state != "done" and RunProcess.start(run, limit, mark):
                    running.append(new)
                    first_started.setdefault(run.condition.name, run)
                say(f"{run} {'started' if new else 'is left to another job'}")
                continue
            for ended in [one for one in running if one.has_ended()]:
                running.remove(ended)
                status = status_of(ended.run)
                done += status.state == "done"
                say(f"{ended.run}: {status.state}. {status.cause}".removesuffix(". "))
            time.sleep(_POLL_SECONDS)
    if refusal:
        raise refusal
