"""The counts of a run over all workers, the pace that follows from them, and its row of the log."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

from her.base.arrays import State
from her.base.errors import InputError
from her.config.settings import budget_of
from her.config.values import Settings
from her.store.log import Row

_FEWEST_UPDATES = 1 / 4  # as a fraction of those at the start
_FEWEST_RANDOM_ACTIONS = 1 / 10  # likewise


class Pace(NamedTuple):
    """The values of one cycle that `--anneal-after` lowers as the run goes on."""

    n_batches: int
    polyak: float
    rate_factor: float = 1.0
    random_factor: float = 1.0


def pace_after(settings: Settings, env_steps: int) -> Pace:
    """Return the values after this many steps. They ignore the budget, so a run can be extended."""
    age = max(env_steps / settings.anneal_after, 1) if settings.anneal_after else 1
    n_batches = max(round(settings.n_batches * max(age**-0.5, _FEWEST_UPDATES)), 1)
    return Pace(
        n_batches=n_batches,
        polyak=settings.polyak ** (n_batches / settings.n_batches),  # the same lag in updates
        rate_factor=age**-0.25,
        random_factor=max(1 / age, _FEWEST_RANDOM_ACTIONS),
    )


class Collected(NamedTuple):
    """The counts of one round of episodes."""

    steps: int = 0
    episodes: int = 0
    successes: int = 0
    goals_moved: int = 0


class Counters:
    """Where a run stands. It may stop between any two cycles, so an epoch's sums are state too."""

    cycle: int  # finished ones, in this epoch
    seconds: dict[str, float]  # by phase, in this epoch
    _counts: Counter[str]
    _sums: dict[str, list[float]]  # for each column that is a mean: its total, and of how many

    def __init__(self) -> None:
        self.epoch = 0  # finished ones
        self.env_steps = 0
        self.episodes = 0
        self.updates = 0
        self.finished_updates = 0  # without those of a cycle that is still updating
        self.stage = 1
        self._cycles = 0  # finished ones, in this stage
        self._steps_before_stage = 0  # of the budget
        self._steps_before_task = 0
        self._columns_of_losses: set[str] = set()
        self._started = time.monotonic()
        self._start_epoch()

    @property
    def wall_time(self) -> float:
        return time.monotonic() - self._started

    @wall_time.setter
    def wall_time(self, seconds: float) -> None:
        self._started = time.monotonic() - seconds

    @property
    def steps_on_task(self) -> int:
        """The steps since the task last changed, which decide the pace."""
        return self.env_steps - self._steps_before_task

    @property
    def has_stage_begun(self) -> bool:
        return self._cycles > 0

    def begin_stage(self, earlier: Settings, *, has_new_task: bool) -> None:
        self._steps_before_stage = self.used("env_steps", earlier)
        self._cycles = 0
        self.stage += 1
        if has_new_task:
            self._steps_before_task = self.env_steps

    def rounds_due(self, settings: Settings) -> Iterator[None]:
        """Yield once for each round of episodes that this cycle collects."""
        if settings.dataset:
            return
        if not (settings.steps_per_cycle and self.has_stage_begun):  # its buffers may be empty
            yield
        while self.env_steps < self._steps_due(settings, self._cycles + 1):
            yield

    def add_episodes(self, collected: Collected) -> None:
        self.env_steps += collected.steps
        self.episodes += collected.episodes
        self._counts.update(collected._asdict())

    def add_update(self, losses: Mapping[str, float]) -> None:
        self.updates += 1
        self._columns_of_losses.update(losses)
        self.add_metrics(losses)

    def close_cycle(self, all_columns: Iterable[Mapping[str, float]]) -> None:
        self.cycle += 1
        self._cycles += 1
        for columns in all_columns:
            doubled = self._columns_of_losses.intersection(columns)
            if doubled:
                raise InputError(f"A loss and a hook both log {min(doubled)!r}. Rename one.")
            self.add_metrics(columns)

    @contextmanager
    def timing(self, phase: str) -> Iterator[None]:
        """Time in a phase that is nested in another counts for the inner one only."""
        start = self._unassigned_clock()
        yield
        self.seconds[phase] += self._unassigned_clock() - start

    def is_spent(self, settings: Settings) -> bool:
        """Whether the run has used up its budget of steps, updates or epochs."""
        column, amount = budget_of(settings)
        return self.has_stage_begun and self.used(column, settings) >= amount

    def is_epoch_over(self, settings: Settings) -> bool:
        return self.cycle == settings.n_cycles or (self.cycle > 0 and self.is_spent(settings))

    def is_finished(self, settings: Settings) -> bool:
        return self.cycle == 0 and self.is_spent(settings)

    def fraction_done(self, settings: Settings) -> float:
        column, amount = budget_of(settings)
        part_of_an_epoch = self.cycle / settings.n_cycles if column == "epoch" else 0
        return (self.used(column, settings) + part_of_an_epoch) / amount

    def used(self, column: str, settings: Settings) -> int:
        """Of a budget. Steps count only once the cycles have made the updates that they owe."""
        if column == "env_steps" and settings.steps_per_cycle:
            return min(self.env_steps, self._steps_due(settings, self._cycles))
        return int(getattr(self, column))

    def add_metrics(self, values: Mapping[str, float]) -> None:
        for name, value in values.items():
            total, count = self._sums.get(name, (0.0, 0))
            self._sums[name] = [total + value, count + 1]

    def row_so_far(self, scores: Mapping[str, float]) -> Row:
        """The counts, and the means over the cycles that this epoch has had."""
        means = dict(scores)
        episodes = self._counts["episodes"]
        if episodes:
            means["train_success_rate"] = self._counts["successes"] / episodes
            means["goal_moved_rate"] = self._counts["goals_moved"] / episodes
        means |= {name: total / count for name, (total, count) in self._sums.items()}
        return {
            "epoch": self.epoch + 1,
            **({"stage": self.stage} if self.stage > 1 else {}),
            "env_steps": self.env_steps,
            "episodes": self.episodes,
            "updates": self.updates,
            **{name: float(f"{value:.6g}") for name, value in means.items()},
            "wall_time": round(self.wall_time, 4),
            **{f"time_{phase}": round(seconds, 4) for phase, seconds in self.seconds.items()},
        }

    def close_epoch(self, scores: Mapping[str, float], replica_hash: str) -> Row:
        row = self.row_so_far(scores) | {"replica_hash": replica_hash}
        self.epoch += 1
        self._start_epoch()
        return row

    def state_dict(self) -> State:
        return {
            "position": [self.epoch, self.cycle, self.env_steps, self.episodes, self.updates],
            "cycles": self._cycles,
            "stage": [self.stage, self._steps_before_stage, self._steps_before_task],
            "counts": self._counts,
            "sums": self._sums,
            "seconds": self.seconds,
            "wall_time": self.wall_time,
        }

    def load_state_dict(self, state: State) -> None:
        self.epoch, self.cycle, self.env_steps, self.episodes, self.updates = state["position"]
        self.finished_updates = self.updates
        self._cycles = state["cycles"]
        stage = state.get("stage", (1, 0, 0))
        self.stage, self._steps_before_stage, self._steps_before_task = stage
        self._counts = Counter(state["counts"])
        self._sums = state["sums"]
        self.seconds = state["seconds"]
        self.wall_time = state["wall_time"]

    def _steps_due(self, settings: Settings, cycles: int) -> int:
        """After so many cycles of this stage."""
        return self._steps_before_stage + cycles * (settings.steps_per_cycle or 0)

    def _unassigned_clock(self) -> float:
        return time.perf_counter() - sum(self.seconds.values())

    def _start_epoch(self) -> None:
        self.cycle = 0
        self.seconds = dict.fromkeys(("collect", "update", "allreduce", "eval"), 0.0)
        self._counts = Counter()
        self._sums = {}
