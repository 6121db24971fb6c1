"""From a config to a run that is ready to train. Wrong input is refused before any writing."""

import dataclasses
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from her.agent.critics import MetricCritic
from her.agent.device import device_for, has_native_bf16
from her.base.errors import InputError, notice, warn
from her.base.files import user_path, write_whole
from her.base.versions import package_versions, simulator_mismatch, source_commit
from her.config.settings import Config, budget_of, with_objects_of
from her.envs.building.make import announce_current_id, is_live
from her.envs.building.sharing import kept_open
from her.envs.checks.repeating import behaviour_of
from her.job.dataset import dataset_of
from her.job.experience import Kept, keep_steps, start_from
from her.job.memory import check_memory
from her.job.planning import Plan, make_plan
from her.job.resources import crowding, release_freed_memory
from her.job.resuming import (
    require_budget_beyond,
    require_same_sources,
    resumed_config,
)
from her.job.run import Run
from her.job.task_facts import facts_of
from her.store.checkpoint import checkpoint_bytes, drop_unused_snapshots, has_checkpoint
from her.store.folder import DEMOS, PROGRESS, holds_run, lock, make_folder, require_unused
from her.store.manifest import read_manifest, write_manifest
from her.store.sources import Sources, accept_edits, merged, sources_of, stored_sources, task_key
from her.store.stages import undo_an_unsaved_stage
from her.training.cycle import Trainer
from mpi_utils.guard import agree_on
from mpi_utils.world import World

_SHARED_DISK_PATIENCE_SECONDS = 60


def open_run(
    config: Config,
    world: World,
    cleanup: ExitStack,
    locks: ExitStack | None = None,
    *,
    is_locked: bool = False,
) -> Run:
    """Start the run that the config describes, or resume it. Collective.

    `cleanup` gets what the run holds open, and the folder's lock too unless there are `locks`.
    """
    cleanup.enter_context(kept_open())
    locks = locks or cleanup
    own = config
    stored = None
    with agree_on(InputError, world):
        if world.is_root:
            config, stored = _lock_if_stored(config, None if is_locked else locks)
    stored, is_resumed = world.broadcast((stored, bool(stored and has_checkpoint(stored))))
    plan = agreed_plan(
        lambda is_native: make_plan(config, stored, world.size, bf16_is_native=is_native),
        own,
        world,
    )
    trainer = new_trainer(plan, world, cleanup, stored if is_resumed else None)
    kept = None if is_resumed else warm_up(trainer, plan)
    folder = stored or _new_folder(plan, trainer, locks)
    run = cleanup.enter_context(closing(Run(plan, trainer, folder, kept)))
    release_freed_memory()
    with agree_on(InputError, world):
        _await_folder(folder, world)
    keep_demos(run)
    if is_resumed:
        _restore(run)
    else:
        run.save()  # from here on, a log with no checkpoint means that the checkpoint was lost
    return run


def agreed_plan(make: Callable[[bool], Plan], own: Config, world: World) -> Plan:
    """Rank 0's plan, with this rank's objects. `make` is told whether bf16 is native on all."""
    bf16_is_native = all(world.gather(has_native_bf16()))
    made = None
    with agree_on(InputError, world):
        if world.is_root:
            made = make(bf16_is_native)
    plan = world.broadcast(made)
    with_objects_of(plan.config, vars(own))
    return plan


def new_trainer(plan: Plan, world: World, cleanup: ExitStack, checkpoint: Path | None) -> Trainer:
    """It has its dataset, unless the folder `checkpoint` will give it its buffers."""
    settings = plan.settings
    with agree_on(InputError, world):
        device_for(settings, world)
        plugins = plan.plugins()
        logs = None if checkpoint else dataset_of(settings, plan.task)
        stored = checkpoint_bytes(checkpoint) if checkpoint and settings.dataset else 0
        check_memory(settings, plan.task.cut_to(settings.train_horizon), world, logs, stored)
    crowded = crowding(world, settings.threads)
    if crowded:
        warn(crowded)

    if not settings.n_test_rollouts and plan.task.instances != "one":
        with kept_open() as shared:
            shared.close()  # only an evaluation would go on with the instance of the checks
    release_freed_memory()
    trainer = Trainer(settings, plan.task, world, plugins)
    cleanup.callback(trainer.close)
    if logs:
        trainer.rollout.store_dataset(logs)
    _warn_of_an_unused_metric(trainer)
    return trainer


def warm_up(trainer: Trainer, plan: Plan) -> Kept | None:
    """Give a new run what --init-from and --keep-buffer ask for."""
    settings = plan.settings
    if not settings.init_from:
        return None
    source = user_path(settings.init_from)
    kept = None
    if settings.keep_buffer:
        has_same_name = task_key(read_manifest(source)[0]) == task_key(plan.config)
        is_same_task = has_same_name and not is_live(settings.env_name)
        kept = keep_steps(trainer, source, has_logs=plan.has_kept_logs, is_same_task=is_same_task)
    start_from(trainer, source, with_optimizer=settings.keep_buffer)
    return kept


def keep_demos(run: Run) -> None:
    """Copy them into the folder, so that resuming does not depend on the original."""
    if run.plan.demos and run.trainer.world.is_root:
        write_whole(run.folder / DEMOS, run.plan.demos)


def first_facts(plan: Plan, trainer: Trainer) -> dict[str, Any]:
    """What config.json says beside the settings, as a run or a stage begins."""
    return {
        "requested": plan.requested,
        **facts_of(plan.task, plan.config),
        "inherited_inputs": plan.inherited_inputs,
        "effective_learning_rates": trainer.replica.learner.optimizer.rates,
        "sources": sources_of(plan.config, plan.behaviour, plan.demos),
        **_job_facts(trainer.world),
    }


def _warn_of_an_unused_metric(trainer: Trainer) -> None:
    replica = trainer.replica
    features = trainer.settings.metric_features
    builder = replica.hooks.builder_of("critic").spec
    is_used = any(isinstance(module, MetricCritic) for module in replica.model.trained.modules())
    if features and not (is_used or builder.is_built_in):
        warn(f"--metric-features {features} has no effect, since {builder} builds its own critic.")


def _lock_if_stored(config: Config, locks: ExitStack | None) -> tuple[Config, Path | None]:
    """The settings to run with, and the folder if it holds this run already."""
    config = dataclasses.replace(config, env_name=announce_current_id(config.env_name))
    if config.run_dir is None:
        return config, None
    folder = user_path(config.run_dir)
    if not (config.resume_if_exists and holds_run(folder)):
        require_unused(folder)
        return config, None
    undo_an_unsaved_stage(folder)
    config = resumed_config(folder, vars(config), allow_import=False)
    if not has_checkpoint(folder) and (folder / PROGRESS).exists():
        raise InputError(f"{folder} has a log but no checkpoint, so it cannot be resumed.")
    if locks:
        locks.enter_context(lock(folder))
    require_same_sources(folder, config)  # before any edited code runs
    return config, folder


def _new_folder(plan: Plan, trainer: Trainer, locks: ExitStack) -> Path:
    config = plan.config
    world = trainer.world
    folder = None
    with agree_on(InputError, world):
        if world.is_root:
            folder = make_folder(config)
            locks.enter_context(lock(folder))
            require_unused(folder)  # another job may have taken it since the first look
            write_manifest(folder, config, first_facts(plan, trainer))
    return world.broadcast(folder)


def _job_facts(world: World) -> dict[str, object]:
    return {
        "ranks": world.size,
        "hosts": world.distinct_hosts,
        "mpi_library": world.library,
        "versions": package_versions(),
        "commit": source_commit(),
    }


def _await_folder(folder: Path, world: World) -> None:
    """Each rank writes its own workers' checkpoints. Network file systems show new files late."""
    deadline = time.monotonic() + _SHARED_DISK_PATIENCE_SECONDS
    while not holds_run(folder):
        if time.monotonic() > deadline:
            raise InputError(
                f"{world.hosts[world.rank]} cannot see {folder}. Put the run folder on a file "
                "system that all hosts share."
            )
        time.sleep(0.2)


def _restore(run: Run) -> None:
    config = run.plan.config
    counters = run.trainer.counters
    world = run.trainer.world
    with agree_on(InputError, world):
        run.load()
        column, budget = budget_of(config)
        if column == "epoch" and budget < counters.epoch + (counters.cycle > 0):
            raise InputError(
                f"{run.folder} is past --n-epochs {config.n_epochs}, which counts from its start."
            )
    with agree_on(InputError, world):
        if world.is_root:
            _rewind(run)


def _rewind(run: Run) -> None:
    counters = run.trainer.counters
    is_finished = counters.is_finished(run.plan.settings)
    found = run.log.on_disk()
    sources = {} if is_finished else unedited_sources(run)
    earlier, facts = read_manifest(run.folder)
    if found.last["epoch"] > counters.epoch:
        require_budget_beyond(found, run.folder, earlier, run.plan.config)
    mismatch = simulator_mismatch(facts.get("versions", {}), run.folder)
    if mismatch:
        warn(mismatch)
    drop_unused_snapshots(run.folder)
    run.log.rewind(found)
    if not is_finished:
        record_resume(run, sources)


def unedited_sources(run: Run) -> Sources:
    """Today's digests, if the task, the code and the data are those of the stored run."""
    task = run.plan.task
    behaviour = behaviour_of(task) if task.replays else None
    return require_same_sources(run.folder, run.plan.config, behaviour)


def record_resume(run: Run, sources: Sources) -> None:
    config = run.plan.config
    counters = run.trainer.counters
    task = run.plan.task
    earlier, _ = read_manifest(run.folder)
    notice(f"Resuming {run.folder} at {counters.env_steps:,} steps.")
    accept_edits(run.folder, config, sources)
    _, facts = read_manifest(run.folder)
    replaced = {name: old for name, old in vars(earlier).items() if old != vars(config)[name]}
    job = {"env_steps": counters.env_steps, "replaced": replaced, **_job_facts(run.trainer.world)}
    facts |= {
        **facts_of(task, config),
        "inherited_inputs": run.plan.inherited_inputs,
        "sources": merged(stored_sources(run.folder, config), sources),
        "resumes": [*facts.get("resumes", []), job],
    }
    write_manifest(run.folder, config, facts)
