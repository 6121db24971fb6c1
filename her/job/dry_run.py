"""A dry run with the user's code, which is thrown away: mistakes show before a run folder does."""

import dataclasses
from collections.abc import Sequence
from contextlib import closing

from her.agent.algorithm import marked_losses
from her.base.errors import InputError, NonFiniteError
from her.base.seeding import seeded_torch
from her.config.values import Settings
from her.envs.checks.rewards import check_rewards
from her.envs.spaces.reading import layout_of
from her.envs.task import Task
from her.plugins.instances import Instance, PluginError, place_of
from her.plugins.loading import PluginSpec
from her.plugins.state import changed_since, snapshot
from her.training.cycle import Trainer
from mpi_utils.world import World

_CYCLES = 2
_EPISODES_A_CYCLE = 2


def dry_run(settings: Settings, task: Task, plugins: Sequence[PluginSpec]) -> None:
    cutting = [spec for spec in plugins if spec.has("cut_return") and not spec.is_built_in]
    if cutting and settings.n_step == 1:
        raise InputError(
            f"{cutting[0]}.cut_return needs --n-step above 1. Its `settings` can set it."
        )
    small = dataclasses.replace(
        settings,
        num_workers=1,
        eager=True,
        dataset=None,
        steps_per_cycle=None,
        episodes_per_worker=min(settings.episodes_per_worker, _EPISODES_A_CYCLE),
        n_batches=min(settings.n_batches, settings.policy_delay),
        buffer_size=_CYCLES * _EPISODES_A_CYCLE * task.horizon,
    )
    wrapping = [spec for spec in plugins if spec.has("wrap") and not spec.is_built_in]
    trainer = None
    try:
        if wrapping:
            _check_inside_wrappers(Trainer(small, task, World(), plugins), wrapping)
        trainer = Trainer(small, task, World(), plugins)
        with closing(trainer):
            _watch_cycles(trainer)
    except NonFiniteError as error:
        # After an update it has diverged, which is a result and no mistake.
        if trainer is None or not trainer.counters.updates:
            raise InputError(f"The first update of a dry run failed: {error}") from error
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"A dry run with {', '.join((settings.algorithm, *settings.plugins))} failed"
            f"{place_of(error)}: {type(error).__name__}: {error}"
        ) from error


def _check_inside_wrappers(trainer: Trainer, wrapping: list[PluginSpec]) -> None:
    task = trainer.task
    env = trainer.workers[0].envs[0]
    with closing(trainer):
        try:
            if layout_of(env, task.name, task.layout.forms, task.layout.image_axes) != task.layout:
                raise InputError(
                    "the spaces must stay as they are. --env-wrappers may change them."
                )
            check_rewards(task, env)
        except (InputError, NonFiniteError) as error:
            raise InputError(
                f"With {' and '.join(f'{spec}.wrap' for spec in wrapping)}: {error}"
            ) from error


def _watch_cycles(trainer: Trainer) -> None:
    hooks = trainer.replica.hooks
    (worker,) = trainer.workers
    all_pairs = zip(hooks.all, worker.hooks.all, strict=True)
    pairs = [(shared, own) for shared, own in all_pairs if not shared.spec.is_built_in]
    instances = [instance for pair in pairs for instance in pair]
    at_first = {instance: snapshot(instance.plugin) for instance in instances}
    for instance in (hooks.algorithm, *instances):
        instance.is_dry_run = True
    for _ in range(_CYCLES):
        trainer.run_cycle()
    changed = {
        instance: changed_since(at_first[instance], instance.plugin) for instance in instances
    }
    for instance in (*(shared for shared, _ in pairs), hooks.algorithm):
        _check_losses(trainer, instance)
    for instance in instances:
        instance.load_state_dict(instance.state_dict())
    for shared, own in pairs:
        _check_unread(trainer, shared, changed[own] - changed[shared])


def _check_losses(trainer: Trainer, instance: Instance) -> None:
    model = trainer.replica.model
    for name in marked_losses(instance.spec.kind):
        batch = model.encoded(trainer.batcher.sample(1).updates[0][0].to(model.device))
        function, trains = trainer.replica.learner.losses[name]
        with (
            instance.tracking_changes() as changed,
            model.learning(trains),
            seeded_torch(0, model.device),
        ):
            result = function(model.networks, batch)
            model.buffers.restore()
        value = result[0] if isinstance(result, tuple) else result
        if trains and value and not value.requires_grad:
            raise PluginError(f"{instance.spec}.{name} gives no gradient to {', '.join(trains)}.")
        if changed:
            raise PluginError(
                f"{instance.spec}.{name} changes self.{min(changed)}, but each worker has other "
                "batches. Keep it in a module's buffer, or change it in end_cycle."
            )


def _check_unread(trainer: Trainer, shared: Instance, names: set[str]) -> None:
    """What only the workers change is stale in the networks' instance: a cycle must not need it."""
    if not names:
        return
    vars(shared.plugin).update(dict.fromkeys(names, object()))
    try:
        trainer.run_cycle()
    except PluginError as error:
        raise PluginError(
            f"{shared.spec} changes self.{', self.'.join(sorted(names))} in a worker's hook, and "
            "each worker has its own. In end_cycle, use controls.of_workers(name). Reading it "
            f"directly failed: {error}"
        ) from error
