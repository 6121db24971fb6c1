"""What a study's runs will cost, scaled up from a short cycle on this machine."""

import io
import math
import sys
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, redirect_stderr, suppress
from dataclasses import replace
from typing import NamedTuple

from her.agent.device import has_native_bf16
from her.base.errors import InputError, NonFiniteError
from her.config.settings import Config
from her.config.values import Settings
from her.envs.building.sharing import kept_open
from her.job.dataset import dataset_of, with_logged_task
from her.job.estimates import usual_cycles, usual_steps_per_cycle, usual_updates
from her.job.memory import check_memory
from her.job.planning import Plan, make_plan
from her.job.resources import compute_settings
from her.job.resuming import resumed_config
from her.job.settling import settled_as_stored
from her.job.task_facts import declared_task
from her.plugins.built_in.listing import specs_for
from her.store.checkpoint import checkpoint_bytes, has_checkpoint
from her.study.plan import Condition, PlannedRun
from her.training.cycle import Trainer
from mpi_utils.world import World

_TIMED_UPDATES = 20  # with fewer, recording a user's losses would outweigh them
_TIMED_EPISODES = 2
_TIMED_ROWS = 256
# The numbers from which a plan derives other values, or by which it refuses a dataset.
_SHAPE_A_PLAN = ("num_workers", "num_envs", "episodes_per_worker", "train_horizon", "buffer_size")


class Cost(NamedTuple):
    """The cost of one run. Where episodes end early, it differs. What is not known is None."""

    steps: int | None
    updates: int | None
    core_seconds: float | None
    memory: int | None  # in bytes, with full replay buffers
    runs_alone: bool = False  # its task has one instance


class _Trial(NamedTuple):
    asked: Config
    plan: Plan
    dataset_bytes: int  # of one rank
    pace: tuple[float, float] | None  # the seconds for a step, and for a sampled transition


def costs_of(runs: Iterable[PlannedRun]) -> dict[str, Cost]:
    """Estimate each condition's cost. A wrong one is refused on the way, before any run."""
    trials: dict[str, _Trial | None] = {}
    costs = {}
    said: set[str] = set()
    for run in runs:
        try:
            kind = _kind_of(run)
            with _without_repeats(said):
                if kind not in trials:
                    trials[kind] = _trial_of(run)
            if run.condition.name not in costs:
                specs_for(run.config)
                costs[run.condition.name] = _scaled_up(run.condition, trials[kind])
        except InputError as error:
            raise InputError(f"The condition {run.condition.name!r}: {error}") from error
    return costs


def _kind_of(run: PlannedRun) -> str:
    """Runs that differ only in the sizes of numbers share a trial, which keeps a grid quick.

    0 and 1 are no mere sizes, since they switch things off.
    """
    settings = dict(vars(run.condition.config))
    for name, value in settings.items():
        if isinstance(value, int | float) and value not in (0, 1) and name not in _SHAPE_A_PLAN:
            settings[name] = "a number"
    return repr((settings, run.condition.ranks, has_checkpoint(run.folder)))


@kept_open()
def _trial_of(run: PlannedRun) -> _Trial | None:
    """Plan the run as `her train` will, but on the CPU, which a cluster's login node has too.

    A task with one instance may be a real robot. It gets no trial, since even a plan takes steps.
    """
    config = run.config
    ranks = run.condition.ranks
    if config.single_instance or declared_task(with_logged_task(config), keys=()).is_single:
        if ranks > 1 and not config.instance_per_rank:
            raise InputError(
                f"{config.env_name} has one instance, which {ranks} ranks would drive at once. "
                "Drop ranks, or set instance_per_rank if each rank has an instance of its own."
            )
        return None
    # A resume no longer needs the source of its warm start, its demonstrations or its dataset.
    stored = run.folder if has_checkpoint(run.folder) else None
    if stored:
        config = resumed_config(stored, vars(config), allow_import=False)
    with compute_settings(1):
        config = replace(config, device="cpu")
        plan = make_plan(config, stored, ranks, bf16_is_native=has_native_bf16())
        rank = (
            _of_a_rank(plan.settings, ranks),
            plan.task.cut_to(plan.config.train_horizon),
            World(),
        )
        logged = None if stored else dataset_of(plan.settings, plan.task)
        kept = checkpoint_bytes(stored) // ranks if stored and config.dataset else 0
        dataset_bytes = check_memory(*rank, logged, kept) - check_memory(*rank)
        return _Trial(run.condition.config, plan, dataset_bytes, _pace(plan))


def _pace(plan: Plan) -> tuple[float, float] | None:
    """Time one short cycle. It is unknown for settings that diverge at once."""
    config = plan.settings
    task = plan.task
    batch_size = config.batch_size
    episodes = task.batch_rows or min(config.episodes_per_worker, _TIMED_EPISODES)
    # Workers share an update, so that small batches are slower alone.
    workers = min(config.num_workers, math.ceil(_TIMED_ROWS / batch_size))
    short = replace(
        config,
        num_workers=workers,
        episodes_per_worker=episodes,
        buffer_size=episodes * task.horizon,
        n_batches=min(config.n_batches, _TIMED_UPDATES),
        anneal_after=0,
        steps_per_cycle=None,
        dataset=None,
    )
    trainer = Trainer(short, task, World(), plan.plugins())
    with closing(trainer), suppress(NonFiniteError):  # to diverge is a result, and no mistake
        trainer.run_cycle()  # to warm up
        counters = trainer.counters
        warm_up = counters.close_epoch({}, "")
        trainer.run_cycle()
        steps = counters.env_steps - warm_up["env_steps"]
        samples = (counters.updates - warm_up["updates"]) * workers * batch_size
        return counters.seconds["collect"] / steps, counters.seconds["update"] / samples
    return None


def _scaled_up(condition: Condition, trial: _Trial | None) -> Cost:
    if trial is None:
        budget = condition.config.total_steps, condition.config.total_updates
        return Cost(*budget, core_seconds=None, memory=None, runs_alone=True)
    asked = vars(trial.asked)
    task = trial.plan.task
    own = {name: value for name, value in vars(condition.config).items() if value != asked[name]}
    config = settled_as_stored(replace(trial.plan.config, **own), task).settings
    trained = task.cut_to(config.train_horizon)
    cycles = usual_cycles(config, trained.horizon)
    steps = cycles * usual_steps_per_cycle(config, trained.horizon)
    updates = usual_updates(config, trained.horizon, cycles)
    of_a_rank = check_memory(_of_a_rank(config, condition.ranks), trained, World())
    memory = condition.ranks * (of_a_rank + trial.dataset_bytes)
    if trial.pace is None:
        return Cost(steps, updates, None, memory)
    per_step, per_sample = trial.pace
    evaluated = math.ceil(cycles / config.n_cycles) * config.n_test_rollouts * task.horizon
    samples = updates * config.num_workers * config.batch_size
    return Cost(steps, updates, (steps + evaluated) * per_step + samples * per_sample, memory)


def _of_a_rank(config: Settings, ranks: int) -> Settings:
    return replace(config, num_workers=math.ceil(config.num_workers / ranks))


@contextmanager
def _without_repeats(said: set[str]) -> Iterator[None]:
    """Each trial would give the warnings about its task again."""
    output = io.StringIO()
    try:
        with redirect_stderr(output):
            yield
    finally:
        lines = output.getvalue().splitlines(keepends=True)
        sys.stderr.writelines(line for line in lines if line not in said)
        said.update(lines)
