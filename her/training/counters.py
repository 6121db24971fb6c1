"""The counts of a run, over all workers, and the row of the log that they add up to."""

import time
from collections import Counter
from collections.abc import Iterator, Mapping

from her.base.arrays import State
from her.base.stopwatch import Stopwatch
from her.config.settings import Config, budget_of
from her.store.log import Row


class Counters:
    """Where a run stands. It may stop between any two cycles, so an epoch's sums are state too."""

    cycle: int  # finished ones, in this epoch
    stopwatch: Stopwatch
    _counts: Counter[str]
    _sums: dict[str, list[float]]  # for each column that is a mean: its total, and of how many

    def __init__(self) -> None:
        self.epoch = 0  # finished ones
        self.env_steps = 0
        self.episodes = 0
        self.updates = 0
        self.finished_updates = 0  # without those of a cycle that is still updating
        self._cycles = 0  # finished ones, in the whole run
        self._started = time.monotonic()
        self._start_epoch()

    @property
    def wall_time(self) -> float:
        return time.monotonic() - self._started

    def rounds_due(self, config: Config) -> Iterator[None]:
        """Yield once for each round of episodes that this cycle collects."""
        if config.dataset:
            return
        if not config.steps_per_cycle:
            yield
        while self.env_steps < self._steps_due(config, self._cycles + 1):
            yield

    def add_episodes(self, steps: int, episodes: int, successes: int, goals_moved: int) -> None:
        self.env_steps += steps
        self.episodes += episodes
        self._counts.update(episodes=episodes, successes=successes, goals_moved=goals_moved)

    def add_update(self, losses: Mapping[str, float]) -> None:
        self.updates += 1
        self._add(losses)

    def close_cycle(self, *columns: Mapping[str, float]) -> None:
        self.cycle += 1
        self._cycles += 1
        for some in columns:
            self._add(some)

    def is_spent(self, config: Config) -> bool:
        """Whether the run has used up its budget of steps, updates or epochs."""
        return self._used(config) >= budget_of(config)[1]

    def is_epoch_over(self, config: Config) -> bool:
        return self.cycle == config.n_cycles or (self.cycle > 0 and self.is_spent(config))

    def is_finished(self, config: Config) -> bool:
        return self.cycle == 0 and self.is_spent(config)

    def fraction_done(self, config: Config) -> float:
        column, amount = budget_of(config)
        return (self._used(config) + (column == "epoch") * self.cycle / config.n_cycles) / amount

    def close_epoch(self, scores: Mapping[str, float], replica_hash: str) -> Row:
        self.epoch += 1
        counts = self._counts
        rates = {"train_success_rate": "successes", "goal_moved_rate": "goals_moved"}
        means = {
            **scores,
            **{
                x: counts[one] / counts["episodes"]
                for x, one in rates.items()
                if counts["episodes"]
            },
            **{name: total / count for name, (total, count) in self._sums.items()},
        }
        row = {
            "epoch": self.epoch,
            "env_steps": self.env_steps,
            "episodes": self.episodes,
            "updates": self.updates,
            **{name: float(f"{value:.6g}") for name, value in means.items()},
            "wall_time": round(self.wall_time, 4),
            **{f"time_{phase}": round(one, 4) for phase, one in self.stopwatch.seconds.items()},
            "replica_hash": replica_hash,
        }
        self._start_epoch()
        return row

    def state_dict(self) -> State:
        return {
            "position": [self.epoch, self.cycle, self.env_steps, self.episodes, self.updates],
            "cycles": self._cycles,
            "counts": self._counts,
            "sums": self._sums,
            "seconds": self.stopwatch.seconds,
            "wall_time": self.wall_time,
        }

    def load_state_dict(self, state: State) -> None:
        self.epoch, self.cycle, self.env_steps, self.episodes, self.updates = state["position"]
        self.finished_updates, self._cycles = self.updates, state["cycles"]
        self._counts = Counter(state["counts"])
        self._sums = state["sums"]
        self.stopwatch.seconds = state["seconds"]
        self._started = time.monotonic() - state["wall_time"]

    def _used(self, config: Config) -> int:
        """Of the budget. Steps count only once the cycles have made the updates that they owe."""
        column, _ = budget_of(config)
        if column == "env_steps" and config.steps_per_cycle:
            return min(self.env_steps, self._steps_due(config, self._cycles))
        return int(getattr(self, column))

    @staticmethod
    def _steps_due(config: Config, cycles: int) -> int:
        return cycles * int(config.steps_per_cycle or 0)

    def _start_epoch(self) -> None:
        self.cycle = 0
        self.stopwatch = Stopwatch()
        self._counts = Counter()
        self._sums = {}

    def _add(self, values: Mapping[str, float]) -> None:
        for name, value in values.items():
            total, count = self._sums.get(name, (0.0, 0))
            self._sums[name] = [total + value, count + 1]
