"""A dry run with the user's code, which is thrown away: mistakes show before a run folder does."""

import dataclasses
from collections.abc import Sequence
from contextlib import closing

from her.agent.device import seeded_torch
from her.agent.losses import marked_losses
from her.base.errors import InputError, NonFiniteError
from her.config.settings import Config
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


def dry_run(config: Config, task: Task, plugins: Sequence[PluginSpec]) -> None:
    if config.n_step == 1 and (idle := [one for one in plugins if one.has("cut_return")]):
        raise InputError(f"{idle[0]}.cut_return needs --n-step above 1. Its `settings` can set it.")
    small = dataclasses.replace(
        config,
        num_workers=1,
        eager=True,
        dataset=None,
        steps_per_cycle=None,
        episodes_per_worker=min(config.episodes_per_worker, _EPISODES_A_CYCLE),
        n_batches=min(int(config.n_batches), config.policy_delay),
        buffer_size=_CYCLES * _EPISODES_A_CYCLE * task.horizon,
    )
    trainer = None
    try:
        if wrapping := [one for one in plugins if one.has("wrap") and not one.is_built_in]:
            _check_inside_wrappers(Trainer(small, task, World(), plugins), wrapping)
        with closing((trainer := Trainer(small, task, World(), plugins)).team):
            _watch_cycles(trainer)
    except NonFiniteError as error:
        # After an update it has diverged, which is a result and no mistake.
        if trainer is None or not trainer.counters.updates:
            raise InputError(f"The first update of a dry run failed: {error}") from error
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"A dry run with {', '.join((config.algorithm, *config.plugins))} failed"
            f"{place_of(error)}: {type(error).__name__}: {error}"
        ) from error


def _check_inside_wrappers(trainer: Trainer, wrapping: list[PluginSpec]) -> None:
    task, env = trainer.task, trainer.team.workers[0].envs[0]
    with closing(trainer.team):
        try:
            if layout_of(env, task.name, task.layout.forms, task.layout.image_axes) != task.layout:
                raise InputError(
                    "the spaces must stay as they are. --env-wrappers may change them."
                )
            check_rewards(task, env)
        except (InputError, NonFiniteError) as error:
            raise InputError(
                f"With {' and '.join(f'{one}.wrap' for one in wrapping)}: {error}"
            ) from error


def _watch_cycles(trainer: Trainer) -> None:
    hooks, (worker,) = trainer.replica.hooks, trainer.team.workers
    pairs = [x for x in zip(hooks.all, worker.hooks.all, strict=True) if not x[0].spec.is_built_in]
    instances = [one for pair in pairs for one in pair]
    at_first = {one: snapshot(one.plugin) for one in instances}
    for one in (hooks.algorithm, *instances):
        one.is_dry_run = True
    for _ in range(_CYCLES):
        trainer.run_cycle()
    changed = {one: changed_since(at_first[one], one.plugin) for one in instances}
    for one in (*(shared for shared, _ in pairs), hooks.algorithm):
        _check_losses(trainer, one)
    for one in instances:
        one.load_state_dict(one.state_dict())
    for shared, own in pairs:
        _check_unread(trainer, shared, changed[own] - changed[shared])


def _check_losses(trainer: Trainer, one: Instance) -> None:
    model = trainer.replica.model
    for name in marked_losses(one.spec.kind):
        batch = model.encoded(trainer.sampler.sample(1).updates[0][0].to(model.device))
        function, trains = trainer.replica.learner.losses[name]
        with (
            one.noting_changes() as changed,
            model.learning(trains),
            seeded_torch(0, model.device),
        ):
            value = function(model.networks, batch)
            model.buffers.restore()
        if trains and value and not value.requires_grad:
            raise PluginError(f"{one.spec}.{name} gives no gradient to {', '.join(trains)}.")
        if changed:
            raise PluginError(
                f"{one.spec}.{name} changes self.{min(changed)}, but each worker has other "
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
