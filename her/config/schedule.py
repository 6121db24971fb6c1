"""The steps and updates of a run's cycles, and what `--anneal-after` lowers as the run goes on."""

from bisect import bisect_left
from statistics import fmean
from typing import NamedTuple

from her.config.settings import Config, budget_of, workers_of

_FEWEST_UPDATES, _FEWEST_RANDOM_ACTIONS = 1 / 4, 1 / 10  # as fractions of those at the start


class Annealed(NamedTuple):
    n_batches: int
    polyak: float
    rate_factor: float
    random_factor: float


def annealed(config: Config, env_steps: int) -> Annealed:
    """Return the values after this many steps. They ignore the budget, so a run can be extended."""
    age = max(env_steps / int(config.anneal_after), 1) if config.anneal_after else 1
    n_batches = max(round(int(config.n_batches) * max(age**-0.5, _FEWEST_UPDATES)), 1)
    return Annealed(
        n_batches,
        polyak=config.polyak ** (n_batches / int(config.n_batches)),  # the same lag in updates
        rate_factor=age**-0.25,
        random_factor=max(1 / age, _FEWEST_RANDOM_ACTIONS),
    )


def usual_steps_per_cycle(config: Config, horizon: int) -> int:
    """Estimate a cycle's steps over all workers, if episodes last for this horizon."""
    if config.dataset:
        return 0
    return int(config.steps_per_cycle or workers_of(config) * config.episodes_per_worker * horizon)


def usual_updates(config: Config, horizon: int, cycles: int) -> int:
    """Estimate the updates in the first cycles of a run, from at most 1,000 of them."""
    steps, some = usual_steps_per_cycle(config, horizon), range(1, cycles + 1, 1 + cycles // 1000)
    return round(cycles * fmean(annealed(config, one * steps).n_batches for one in some))


def usual_cycles(config: Config, horizon: int) -> int:
    """Estimate the cycles of a whole run, if episodes last for this horizon."""
    column, amount = budget_of(config)
    if column == "epoch":
        return amount * config.n_cycles
    if column == "env_steps":
        return -(-amount // usual_steps_per_cycle(config, horizon))
    cycles = range(1, amount + 1)
    return 1 + bisect_left(cycles, amount, key=lambda one: usual_updates(config, horizon, one))
