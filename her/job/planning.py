"""All that is decided about a run before it starts. Rank 0 does it, and writes nothing."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from her.base.errors import InputError, warn
from her.base.files import user_path
from her.base.imports import require_extra
from her.config.fields import flag_name
from her.config.settings import Config
from her.config.values import Settings
from her.envs.building.sharing import kept_open
from her.envs.checks.repeating import behaviour_of
from her.envs.checks.rewards import most_random_steps
from her.envs.task import Task, shared_env
from her.job.dataset import with_logged_task
from her.job.dry_run import dry_run
from her.job.experience import with_kept_logs
from her.job.memory import check_memory
from her.job.recipe import Departure
from her.job.settling import settle, settle_changes, settled_as_stored
from her.job.task_facts import checked_task, declared_task, resumed_task
from her.job.warm_start import InheritedInputs, inherit
from her.plugins.built_in.listing import specs_for
from her.plugins.loading import PluginSpec
from her.store.checkpoint import has_checkpoint
from her.store.demos import demos_buffer, read_demos
from her.store.folder import DEMOS
from her.training.cycle import Trainer
from mpi_utils.world import World


@dataclass(frozen=True)
class Plan:
    settings: Settings
    requested: dict[str, Any]  # the user's value of each setting that was settled otherwise
    departures: dict[str, Departure]  # the settings that the algorithm or a plugin has changed
    task: Task
    evaluation_task: Task
    demos: bytes
    inherited_inputs: dict[str, Any] | None
    behaviour: str | None  # the digest of a new run's task, if that replays
    checking_steps: int  # a bound on the random steps of this job's start-up check

    @property
    def config(self) -> Config:
        """The settings as the run folder keeps them."""
        return self.settings.stored

    def plugins(self) -> list[PluginSpec]:
        demos = None
        if self.config.demos:
            path = Path(self.config.demos)
            demos = demos_buffer(self.demos, path, self.task.layout, self.task.scales.dtype)
        specs = specs_for(self.config, demos)
        if self.inherited_inputs:
            specs.append(PluginSpec(InheritedInputs, self.inherited_inputs, "--init-from"))
        return specs

    @property
    def has_kept_logs(self) -> bool:
        """Whether the demonstrations are an earlier run's logs, and not the user's own."""
        return self.requested.get("demos", "") is None

    def trainer(self, world: World) -> Trainer:
        return Trainer(self.settings, self.task, world, self.plugins())


@kept_open()
def make_plan(asked: Config, stored: Path | None, ranks: int, *, bf16_is_native: bool) -> Plan:
    """`stored` is the folder of the run if it is being resumed, and its settings are then final."""
    config = replace(asked, num_workers=asked.num_workers or ranks)
    _refuse_before_the_task_is_built(config, ranks, is_resumed=bool(stored))
    if stored:
        task, inputs = resumed_task(config, stored)
        if task.is_single:
            _refuse_a_second_instance(config, ranks)
        settings, task, departures = settled_as_stored(config, task)
    else:
        config, task, inputs = _new_task(with_logged_task(config), ranks)
        settings, task, departures = settle(config, task, bf16_is_native=bf16_is_native)
    if settings.precision == "bf16" and settings.device == "cpu" and not bf16_is_native:
        warn("bf16 is not native on every rank's CPU, so it will be slower than fp32.")

    config = settings.stored
    is_fresh = not (stored or config.init_from)
    plan = Plan(
        settings=settings,
        requested=_requested(asked, config),
        departures=departures,
        task=task,
        demos=_read_demos(config, task, stored),
        inherited_inputs=inputs,
        behaviour=behaviour_of(task) if task.replays and not stored else None,
        evaluation_task=_evaluation_task(config, task),  # last, so that its instance stays open
        checking_steps=most_random_steps(task) if is_fresh else 0,
    )
    if config.has_users_learning and is_fresh and not task.is_single:
        check_memory(replace(settings, num_workers=1), task, World())  # all workers' comes later
        dry_run(settings, task, plan.plugins())
    return plan


def changed_plan(plan: Plan, asked: Config, changes: Collection[str], bf16_is_native: bool) -> Plan:
    """The plan with other values for these settings, on a task that is known already."""
    _require_boards(asked)
    if plan.task.is_single:
        _refuse_a_second_instance(asked, ranks=1)
    settings, task, _ = settle_changes(asked, changes, plan.task, bf16_is_native=bf16_is_native)
    return replace(
        plan,
        settings=settings,
        requested=_requested(asked, settings.stored),
        task=task,
        evaluation_task=_evaluation_task(settings.stored, task),
        checking_steps=0,
    )


def _requested(asked: Config, config: Config) -> dict[str, Any]:
    return {name: old for name, old in vars(asked).items() if old != getattr(config, name)}


def _require_boards(config: Config) -> None:
    for board in ("tensorboard", "wandb"):
        if getattr(config, board):
            require_extra(board, board, flag_name(board))


def _refuse_before_the_task_is_built(config: Config, ranks: int, *, is_resumed: bool) -> None:
    specs_for(config)
    if ranks > (config.num_workers or 0):
        other_fix = "the run's workers are fixed" if is_resumed else "or raise --num-workers"
        raise InputError(
            f"{ranks} ranks are more than the {config.num_workers} worker(s): "
            f"lower mpirun's -np to {config.num_workers} ({other_fix})."
        )
    _require_boards(config)
    if config.keep_buffer and not (config.init_from or is_resumed):
        raise InputError("--keep-buffer needs --init-from, to know whose buffer to keep.")
    if config.single_instance:
        _refuse_a_second_instance(config, ranks)


def _new_task(config: Config, ranks: int) -> tuple[Config, Task, dict[str, Any] | None]:
    """The task of a new run, with the settings and the inputs that a warm start inherits."""
    if declared_task(config, keys=()).is_single:  # before any step is taken
        _refuse_a_second_instance(config, ranks)
    if not config.init_from:
        return config, checked_task(config), None
    config, task, inputs = inherit(config)
    return with_kept_logs(config, task) if config.keep_buffer else config, task, inputs


def _refuse_a_second_instance(config: Config, ranks: int) -> None:
    if config.test_env_kwargs:
        raise InputError(
            f"{config.env_name} has one instance, and --test-env-kwargs would need a second. Drop "
            "it, and give those options to `her eval --env-kwargs` afterwards."
        )
    if ranks > 1 and not config.instance_per_rank:
        raise InputError(
            f"{config.env_name} has one instance, which {ranks} ranks would drive at once. Run "
            "without mpirun, or add --instance-per-rank if each rank has an instance of its own."
        )


def _evaluation_task(config: Config, task: Task) -> Task:
    if not config.test_env_kwargs:
        return task
    named = (task.name, task.kwargs | config.test_env_kwargs, task.wrappers)
    try:
        with shared_env(*named, task.num_envs) as env:
            declared = Task.declared_by(
                env,
                *named,
                tolerance=config.goal_tolerance,
                keys=task.layout.forms,
                image_axes=task.layout.image_axes,
            )
    except InputError as error:
        raise InputError(f"With --test-env-kwargs: {error}") from error
    if declared.layout != task.layout:
        raise InputError(
            f"With --test-env-kwargs the task has {declared.layout}, in training {task.layout}."
        )
    return replace(
        task,
        horizon=declared.horizon if declared.declares_horizon else task.horizon,
        kwargs=declared.kwargs,
        tolerance=declared.tolerance,
        batch_rows=declared.batch_rows,
    )


def _read_demos(config: Config, task: Task, stored: Path | None) -> bytes:
    if task.needs_info and (config.demos or config.dataset):
        flag = "--demos" if config.demos else "--dataset"
        raise InputError(f"{flag} holds no `info`, and the rewards of {task.name} read it.")
    if config.demos is None:
        return b""
    if stored and ((stored / DEMOS).exists() or has_checkpoint(stored)):
        return read_demos(stored / DEMOS, task)
    path = user_path(config.demos)
    is_split_already = config.init_from and path == user_path(config.init_from) / DEMOS
    return read_demos(path, task, None if is_split_already else config.goal_entries)
