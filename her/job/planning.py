"""All that is decided about a run before it starts. Rank 0 does it, and writes nothing."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from her.agent.precision import settled_precision
from her.base.errors import InputError
from her.base.files import user_path
from her.base.imports import require_extra
from her.base.notices import warn
from her.config.presets import DERIVED
from her.config.settings import TASK_SETTINGS, Config, by_field_name, experiment_of
from her.config.units import follows_the_paper, in_paper_units, needs_measuring
from her.envs.building.sharing import kept_open
from her.envs.checks.repeating import behaviour_of
from her.envs.checks.rewards import most_random_steps
from her.envs.task import Task, shared_env
from her.job.dataset import with_logged_task
from her.job.dry_run import dry_run
from her.job.fitting import fitted_to, warn_of_idle_settings
from her.job.task_facts import checked_task, declared_task, resumed_task
from her.job.warm_start import InheritedInputs, inherit
from her.plugins.built_in.by_flag import specs_for
from her.plugins.built_in.derived import Departure, departures, with_derived
from her.plugins.instances import Instance, PluginError
from her.plugins.loading import PluginSpec, user_specs
from her.plugins.views import RunView
from her.store.checkpoint import has_checkpoint
from her.store.demos import demos_buffer, read_demos
from her.store.folder import DEMOS

# The task is checked and the plugins are found by the time that they are asked.
_NOT_FOR_PLUGINS = (
    *TASK_SETTINGS,
    *("plugins", "plugin_kwargs", "demos", "dataset", "init_from", "seed"),
    *("num_workers", "num_envs", "exact"),
)


class Plan(NamedTuple):
    config: Config
    requested: dict[str, Any]  # the user's value of each setting that was settled otherwise
    task: Task
    evaluation_task: Task
    demos: bytes
    inherited_inputs: dict[str, Any] | None
    departures: dict[str, Departure]  # the settings that the algorithm or a plugin has changed
    behaviour: str | None  # the digest of a new run's task, if that replays
    checking_steps: int  # a bound on the random steps of this job's start-up check

    def plugins(self) -> list[PluginSpec]:
        path, scales = self.config.demos, self.task.scales
        demos = (
            demos_buffer(self.demos, Path(path), self.task.layout, scales.dtype) if path else None
        )
        specs = specs_for(self.config, demos, scales.reward)
        if self.inherited_inputs:
            specs.append(PluginSpec(InheritedInputs, self.inherited_inputs, "--init-from"))
        return specs


@kept_open()
def make_plan(config: Config, stored: Path | None, ranks: int, *, bf16_is_native: bool) -> Plan:
    """`stored` is the folder of the run if it is being resumed, and its settings are then final."""
    asked = config
    specs_for(config)  # refuses wrong ones before the task is built
    config = replace(config, num_workers=config.num_workers or ranks)
    if ranks > (config.num_workers or 0):
        other_fix = "the run's workers are fixed" if stored else "or raise --num-workers"
        raise InputError(
            f"{ranks} ranks are more than the {config.num_workers} worker(s): "
            f"lower mpirun's -np to {config.num_workers} ({other_fix})."
        )
    if config.tensorboard:
        require_extra("tensorboard", "tensorboard", "--tensorboard")
    if config.single_instance:  # before it is opened
        _refuse_a_second_instance(config, ranks)

    changed: dict[str, Departure] = {}
    if stored:
        task, inputs = resumed_task(config, stored)
    else:
        config = with_logged_task(config)
        task, inputs = declared_task(config, keys=()), None
    if task.is_single:
        _refuse_a_second_instance(config, ranks)
    if not stored:
        if config.init_from:
            config, task, inputs = inherit(config)
        else:
            task = checked_task(config)
        config = fitted_to(config, task)
        warn_of_idle_settings(asked, config, task)
        changed = departures(config, task)
        config, task = _settled(config, task, changed)
        config = replace(config, precision=settled_precision(config, bf16_is_native=bf16_is_native))
    task = _in_units_of(config, task)
    if config.precision == "bf16" and config.device == "cpu" and not bf16_is_native:
        warn("bf16 is not native on every rank's CPU, so it will be slower than fp32.")
    requested = {name: old for name, old in vars(asked).items() if old != vars(config)[name]}
    demos = _read_demos(config, task, stored)
    is_fresh = not (stored or config.init_from)
    behaviour = behaviour_of(task) if task.replays and not stored else None
    plan = Plan(
        config=config,
        requested=requested,
        task=task,
        evaluation_task=_evaluation_task(config, task),
        demos=demos,
        inherited_inputs=inputs,
        departures=changed,
        behaviour=behaviour,
        checking_steps=most_random_steps(task) if is_fresh else 0,
    )
    if (config.plugins or ":" in config.algorithm) and is_fresh and not task.is_single:
        dry_run(config, task, plan.plugins())
    return plan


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


def _in_units_of(config: Config, task: Task) -> Task:
    given = {"reward": config.reward_unit, "floors": config.std_floor, "min_move": config.min_move}
    return replace(task, scales=task.scales.under(float(config.gamma), **given))


def _settled(config: Config, task: Task, changed: dict[str, Departure]) -> tuple[Config, Task]:
    """Fill in the derived settings, those that plugins ask for, and the paper's units."""
    # The user's plugins come first, since they may switch built-in ones on.
    config = _settled_by(user_specs(config), with_derived(config, task), task, changed)
    built_in = [one for one in specs_for(config) if one.is_built_in]
    config = _settled_by(built_in, config, task, changed)
    if not task.scales.tolerances and (config.near_miss or config.wanted_share or config.patience):
        raise InputError(
            "Goal images have no tolerance. Set --near-miss, --wanted-share and --patience to 0."
            if task.layout.has_goal_image
            else f"{config.init_from} holds no goal tolerance. Give --goal-tolerance."
        )
    if not needs_measuring(config):
        as_given = {"centres": (), "spreads": (), "needs_float64": False, "goal_reward": 0.0}
        task = replace(task, scales=replace(task.scales, **as_given, goal_is_absorbing=False))  # type: ignore[arg-type]
    if follows_the_paper(config):
        has_keys = bool(config.actor_keys or config.critic_keys)
        return in_paper_units(config), replace(task, sees_achieved_goal=has_keys)
    return config, task


def _settled_by(
    specs: list[PluginSpec], config: Config, task: Task, changed: dict[str, Departure]
) -> Config:
    """Apply each plugin's `settings`, and add what they change to `changed`."""
    for spec in (one for one in specs if one.has("settings")):
        in_units = in_paper_units(config) if follows_the_paper(config) else config
        scales = _in_units_of(in_units, task).scales
        one = Instance(spec, RunView(config, task.layout, task.horizon, scales))
        with closing(task.build()) as env:
            answer = one.mapping("settings", one.call("settings", env), "settings")
        with one.blamed("settings"):
            changes = by_field_name(answer)
            for name, value in changes.items():
                if name in _NOT_FOR_PLUGINS or not experiment_of({name: None}):
                    raise PluginError(f"{spec}.settings cannot change {name}.")
                if name in DERIVED and value == "auto":
                    raise PluginError(f"{spec}.settings must give {name} a number, not auto.")
            before, config = vars(config), replace(config, **changes)
        for name in (name for name in changes if before[name] != vars(config)[name]):
            changed[name] = Departure(before[name], str(spec))
    return config


def _evaluation_task(config: Config, task: Task) -> Task:
    if not config.test_env_kwargs:
        return task
    named = (task.name, task.kwargs | config.test_env_kwargs, task.wrappers)
    try:
        with shared_env(*named, task.num_envs) as env:
            read = config.goal_tolerance, task.layout.forms
            own = Task.declared_by(env, *named, *read, image_axes=task.layout.image_axes)
    except InputError as error:
        raise InputError(f"With --test-env-kwargs: {error}") from error
    if own.layout != task.layout:
        raise InputError(
            f"With --test-env-kwargs the task has {own.layout}, in training {task.layout}."
        )
    horizon = own.horizon if own.declares_horizon else task.horizon
    declared = {name: getattr(own, name) for name in ("kwargs", "tolerance", "batch_rows")}
    return replace(task, horizon=horizon, **declared)


def _read_demos(config: Config, task: Task, stored: Path | None) -> bytes:
    if task.needs_info and (config.demos or config.dataset):
        flag = "--demos" if config.demos else "--dataset"
        raise InputError(f"{flag} holds no `info`, and the rewards of {task.name} read it.")
    if config.demos is None:
        return b""
    has_copy = stored and ((stored / DEMOS).exists() or has_checkpoint(stored))
    path = stored / DEMOS if stored and has_copy else user_path(config.demos)
    return read_demos(path, task.layout)
