"""What a study's runs will cost, scaled up from a short cycle on this machine."""

import dataclasses
import math
from collections.abc import Iterable
from contextlib import closing
from typing import NamedTuple

from her.agent.precision import settled_precision
from her.agent.products import has_native_bf16
from her.base.errors import InputError
from her.base.ids import current_id
from her.config.settings import Config, usual_steps_per_cycle, workers_of
from her.envs.task import Task
from her.job.memory import check_memory
from her.job.resources import compute_settings
from her.job.task_facts import checked_task
from her.plugins.built_in.by_flag import recipes_for
from her.plugins.built_in.derived import with_derived
from her.study.plan import Condition, PlannedRun
from her.training.counters import Counters
from her.training.cycle import Trainer
from mpi_utils.world import World

_TIMED_UPDATES = 5


class Cost(NamedTuple):
    """Of one run. Where episodes end early, it differs."""

    steps: int
    updates: int
    core_seconds: float
    memory: int  # in bytes, with full replay buffers


class _Pace(NamedTuple):
    task: Task
    seconds_per_step: float
    seconds_per_sample: float


def costs_of(runs: Iterable[PlannedRun]) -> dict[str, Cost]:
    """By condition. Each task is checked on the way, so a wrong one is refused before any run."""
    paces: dict[str, _Pace] = {}
    costs: dict[str, Cost] = {}
    for condition in (run.condition for run in runs if run.condition.name not in costs):
        recipes_for(condition.config)
        probe = _probe_for(condition.config)
        if repr(probe) not in paces:
            paces[repr(probe)] = _measure(probe)
        costs[condition.name] = _scaled_up(condition, paces[repr(probe)])
    return costs


def _probe_for(config: Config) -> Config:
    return Config(
        env_name=current_id(config.env_name),
        env_kwargs=config.env_kwargs,
        env_wrappers=config.env_wrappers,
        goal_tolerance=config.goal_tolerance,
        algorithm=config.algorithm,
        hidden_sizes=config.hidden_sizes,
        precision=settled_precision(config, bf16_is_native=has_native_bf16()),
        n_batches=_TIMED_UPDATES,
    )


def _measure(probe: Config) -> _Pace:
    task = checked_task(probe)
    task = dataclasses.replace(task, scales=task.scales.under(float(probe.gamma)))
    probe = dataclasses.replace(probe, buffer_size=probe.episodes_per_worker * task.horizon)
    with compute_settings(threads=1), closing((trainer := Trainer(probe, task, World(), [])).team):
        trainer.run_cycle()  # to warm up
        counters = trainer.counters = Counters()
        trainer.run_cycle()
    seconds, samples = counters.stopwatch.seconds, _TIMED_UPDATES * probe.batch_size
    return _Pace(task, seconds["collect"] / counters.env_steps, seconds["update"] / samples)


def _scaled_up(condition: Condition, pace: _Pace) -> Cost:
    config = with_derived(condition.config, pace.task)
    horizon = pace.task.cut_to(config.train_horizon).horizon
    steps_per_cycle = usual_steps_per_cycle(config, horizon)
    cycles = config.n_epochs * config.n_cycles
    if config.total_steps:
        cycles = math.ceil(config.total_steps / steps_per_cycle)
    steps, updates = cycles * steps_per_cycle, cycles * int(config.n_batches)
    test_steps = math.ceil(cycles / config.n_cycles) * config.n_test_rollouts * pace.task.horizon
    samples = updates * workers_of(config) * config.batch_size
    seconds = (steps + test_steps) * pace.seconds_per_step + samples * pace.seconds_per_sample
    return Cost(steps, updates, seconds, _memory(condition, pace.task))


def _memory(condition: Condition, task: Task) -> int:
    config, ranks = condition.config, condition.ranks
    of_a_rank = dataclasses.replace(config, num_workers=math.ceil(workers_of(config) / ranks))
    try:
        return ranks * check_memory(of_a_rank, task.cut_to(config.train_horizon), World())
    except InputError as error:
        raise InputError(f"The condition {condition.name!r}: {error}") from error
