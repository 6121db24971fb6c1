"""Estimates of a run's steps, updates and cycles, before it has made them."""

import math
from bisect import bisect_left
from statistics import fmean

from her.config.settings import budget_of
from her.config.values import Settings
from her.training.counters import pace_after


def usual_steps_per_cycle(settings: Settings, horizon: int) -> int:
    """Estimate a cycle's steps over all workers, if episodes last for this horizon."""
    if settings.dataset:
        return 0
    one_round = settings.num_workers * settings.episodes_per_worker * horizon
    return settings.steps_per_cycle or one_round


def usual_updates(settings: Settings, horizon: int, cycles: int) -> int:
    """Estimate the updates in the first cycles of a run, from at most 1,000 of them."""
    steps = usual_steps_per_cycle(settings, horizon)
    sampled_cycles = range(1, cycles + 1, 1 + cycles // 1000)
    updates = [pace_after(settings, cycle * steps).n_batches for cycle in sampled_cycles]
    return round(cycles * fmean(updates))


def usual_cycles(settings: Settings, horizon: int) -> int:
    """Estimate the cycles of a whole run, if episodes last for this horizon."""
    column, amount = budget_of(settings)
    if column == "epoch":
        return amount * settings.n_cycles
    if column == "env_steps":
        return math.ceil(amount / usual_steps_per_cycle(settings, horizon))
    counts = range(1, amount + 1)
    return 1 + bisect_left(
        counts, amount, key=lambda count: usual_updates(settings, horizon, count)
    )
