"""From a config to a run that is ready to train. Wrong input is refused before any writing."""

import dataclasses
import time
from contextlib import ExitStack, closing
from pathlib import Path

from her.agent.device import device_for
from her.agent.kernels import has_native_bf16
from her.agent.learner import effective_learning_rates
from her.agent.precision import settled_precision
from her.base.errors import InputError
from her.base.files import user_path, write_whole
from her.base.imports import require_extra
from her.base.notices import notice, warn
from her.base.versions import package_versions, simulator_mismatch, source_commit
from her.config.settings import Config
from her.envs.check import check_task
from her.envs.make import announce_current_id
from her.envs.task import Task
from her.job.resources import check_memory, crowding
from her.job.resuming import resumed_config
from her.job.run import Run
from her.plugins.strategy import find_strategy
from her.store.checkpoint import drop_unused_snapshots, has_checkpoint
from her.store.demos import demos_buffer, read_demos
from her.store.folder import DEMOS, PROGRESS, holds_run, lock, make_folder, require_unused
from her.store.manifest import read_manifest, write_manifest
from her.training.cycle import Trainer
from mpi_utils.guard import agree_on
from mpi_utils.world import World

_SHARED_DISK_PATIENCE_SECONDS = 60


def open_run(config: Config, world: World, cleanup: ExitStack) -> Run:
    """Start the run that the config describes, or go on with it. Collective."""
    plan, bf16_is_native = None, all(world.gather(has_native_bf16()))
    with agree_on(InputError, world):
        if world.is_root:
            plan = _plan(config, world, cleanup, bf16_is_native)
    config, task, stored, demos_file = world.broadcast(plan)
    with agree_on(InputError, world):
        device_for(config, world)
        find_strategy(config)
        demos = demos_buffer(demos_file, Path(config.demos), task.layout) if config.demos else None
        check_memory(config, task.cut_to(config.train_horizon), world)
    if crowded := crowding(world, config.threads):
        warn(crowded)

    trainer = Trainer(config, task, world, demos)
    folder = stored or _new_folder(config, world, cleanup)
    run = cleanup.enter_context(closing(Run(trainer, folder)))
    with agree_on(InputError, world):
        _await_folder(folder, world)
    if demos and world.is_root:
        write_whole(folder / DEMOS, demos_file)  # so that resuming does not depend on the original
    if world.broadcast(has_checkpoint(folder)):
        _restore(run)
    else:
        run.save()  # from here on, a log with no checkpoint means that the checkpoint was lost
    return run


def _plan(
    config: Config, world: World, cleanup: ExitStack, bf16_is_native: bool
) -> tuple[Config, Task, Path | None, bytes]:
    """The settled config, the checked task, the folder if it holds this run already, the demos."""
    config = dataclasses.replace(config, env_name=announce_current_id(config.env_name))
    stored = None if config.run_dir is None else user_path(config.run_dir)
    if stored and config.resume_if_exists and holds_run(stored):
        config = resumed_config(stored, vars(config), allow_import=False)
        if not has_checkpoint(stored) and (stored / PROGRESS).exists():
            raise InputError(f"{stored} has a log but no checkpoint, so it cannot be resumed.")
        cleanup.enter_context(lock(stored))
    else:
        if stored:
            require_unused(stored)
        stored = None
        config = dataclasses.replace(
            config,
            num_workers=config.num_workers or world.size,
            precision=settled_precision(config, bf16_is_native=bf16_is_native),
        )
    if config.precision == "bf16" and config.device == "cpu" and not bf16_is_native:
        warn("bf16 is not native on every rank's CPU, so it will be slower than fp32.")
    if world.size > (config.num_workers or 0):
        other_fix = "the run's workers are fixed" if stored else "or raise --num-workers"
        raise InputError(
            f"{world.size} ranks are more than the {config.num_workers} worker(s): "
            f"lower mpirun's -np to {config.num_workers} ({other_fix})."
        )
    if config.tensorboard:
        require_extra("tensorboard", "tensorboard", "--tensorboard")
    task = check_task(config.env_name, config.env_kwargs)
    return config, task, stored, _read_demos(config, task, stored)


def _read_demos(config: Config, task: Task, stored: Path | None) -> bytes:
    if config.demos is None:
        return b""
    if task.reads_info:
        raise InputError(f"--demos holds no `info`, and the rewards of {task.name} read it.")
    has_copy = stored and ((stored / DEMOS).exists() or has_checkpoint(stored))
    path = stored / DEMOS if stored and has_copy else user_path(config.demos)
    return read_demos(path, task.layout)


def _new_folder(config: Config, world: World, cleanup: ExitStack) -> Path:
    folder = None
    with agree_on(InputError, world):
        if world.is_root:
            folder = make_folder(config)
            cleanup.enter_context(lock(folder))
            require_unused(folder)  # another job may have taken it since the first look
            facts = {
                "effective_learning_rates": effective_learning_rates(config),
                **_job_facts(world),
            }
            write_manifest(folder, config, facts)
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
    config, tally, world = run.trainer.config, run.trainer.tally, run.trainer.world
    with agree_on(InputError, world):
        run.load()
        if config.total_steps is None and config.n_epochs < tally.epoch + (tally.cycle > 0):
            raise InputError(
                f"{run.folder} is past --n-epochs {config.n_epochs}, which counts from its start."
            )
    if not world.is_root:
        return
    earlier, facts = read_manifest(run.folder)
    if mismatch := simulator_mismatch(facts.get("versions", {}), run.folder):
        warn(mismatch)
    drop_unused_snapshots(run.folder)
    run.record.write()
    if not tally.is_finished(config):
        notice(f"Resuming {run.folder} at {tally.env_steps:,} steps.")
        replaced = {name: old for name, old in vars(earlier).items() if old != vars(config)[name]}
        job = {"env_steps": tally.env_steps, "replaced": replaced, **_job_facts(world)}
        write_manifest(run.folder, config, {**facts, "resumes": [*facts.get("resumes", []), job]})
