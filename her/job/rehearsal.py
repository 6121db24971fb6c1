"""Two small cycles with the user's plugins, thrown away: their mistakes show before a run does."""

import dataclasses
import json
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any

import numpy as np
import torch

from her.base.errors import InputError, NonFiniteError
from her.config.settings import Config
from her.envs.checks.rewards import check_rewards
from her.envs.spaces.reading import layout_of
from her.envs.task import Task
from her.plugins.instances import Instance, PluginError, global_random_state, place_of
from her.plugins.loading import Recipe
from her.training.cycle import Trainer
from mpi_utils.world import World

_CYCLES = 2
_EPISODES_A_CYCLE = 2


def rehearse(config: Config, task: Task, plugins: Sequence[Recipe]) -> None:
    if config.n_step == 1 and (idle := [one for one in plugins if one.has("cut_return")]):
        raise InputError(f"{idle[0]}.cut_return needs --n-step above 1. Its `settings` can set it.")
    small = dataclasses.replace(
        config,
        num_workers=1,
        steps_per_cycle=None,
        episodes_per_worker=min(config.episodes_per_worker, _EPISODES_A_CYCLE),
        n_batches=min(int(config.n_batches), config.policy_delay),
        buffer_size=_CYCLES * _EPISODES_A_CYCLE * task.horizon,
    )
    try:
        if wrapping := [one for one in plugins if one.has("wrap") and not one.is_built_in]:
            _check_inside_wrappers(Trainer(small, task, World(), plugins), wrapping)
        with closing((trainer := Trainer(small, task, World(), plugins)).team):
            _watch_cycles(trainer)
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"A trial with {', '.join(config.plugins)} failed{place_of(error)}: "
            f"{type(error).__name__}: {error}"
        ) from error


def _check_inside_wrappers(trainer: Trainer, wrapping: list[Recipe]) -> None:
    task, env = trainer.task, trainer.team.workers[0].envs[0]
    with closing(trainer.team):
        try:
            if layout_of(env, task.name, task.layout.forms) != task.layout:
                raise InputError(
                    "the spaces must stay as they are. --env-wrappers may change them."
                )
            check_rewards(task, env)
        except InputError as error:
            raise InputError(
                f"With {' and '.join(f'{one}.wrap' for one in wrapping)}: {error}"
            ) from error


def _watch_cycles(trainer: Trainer) -> None:
    sides = zip(trainer.replica.hooks.all, trainer.team.workers[0].hooks.all, strict=True)
    watches = [(_Watch(one), _Watch(other)) for one, other in sides if not one.recipe.is_built_in]
    trained = trainer.replica.learner.trained
    constants = {name: one.clone() for name, one in trained.named_buffers()}
    try:
        for _ in range(_CYCLES):
            trainer.run_cycle()
    except NonFiniteError:
        if trainer.counters.updates:
            return  # it has diverged, which is a result and no mistake
        raise
    for name, values in trained.named_buffers():
        if not torch.equal(values, constants[name]):
            raise PluginError(f"The buffer {name} changes with each batch, so ranks would differ.")
    _check_losses(trainer, [shared for shared, _ in watches])
    for shared, own in watches:
        _check_sides(shared, own)
        for watch in (shared, own):
            watch.instance.load_state_dict(watch.instance.state_dict())


def _check_losses(trainer: Trainer, watches: list["_Watch"]) -> None:
    learner = trainer.replica.learner
    batch = trainer.sampler.sample(1).updates[0][0].to(learner.device)
    for watch in watches:
        one, before = watch.instance, watch.snapshot()
        for name in (name for name in learner.losses if hasattr(one.recipe.kind, name)):
            function, trains = learner.losses[name]
            value = function(learner.seen_by[name], batch)
            if trains and value and not value.requires_grad:
                raise PluginError(f"{one.recipe}.{name} gives no gradient to {', '.join(trains)}.")
            if changed := watch.changed_since(before):
                raise PluginError(
                    f"{one.recipe}.{name} changes self.{min(changed)}, but each rank has other "
                    "batches. A loss may only read: change it in end_cycle."
                )


def _check_sides(shared: "_Watch", own: "_Watch") -> None:
    name, plugins = shared.instance.recipe, (shared.instance.plugin, own.instance.plugin)

    def differing(writer: _Watch, reader: _Watch) -> list[str]:
        names = writer.changed_since(writer.at_first) & reader.reads
        return [x for x in names if vars(plugins[0]).get(x) is not vars(plugins[1]).get(x)]

    if mixed := differing(own, shared):
        raise PluginError(
            f"{name} changes self.{min(mixed)} in a worker's hook and reads it in a loss or in "
            "end_cycle, but each worker has its own. Use controls.of_workers(name) in end_cycle."
        )
    if mixed := differing(shared, own):
        raise PluginError(
            f"{name}.end_cycle changes self.{min(mixed)} in place, and a worker's hook reads it. "
            "Assign a new value to it, and the workers get that."
        )


class _Watch:
    """Notes which attributes an instance reads, and stops it from using a global generator."""

    def __init__(self, instance: Instance) -> None:
        self.instance, self.reads, self._blamed = instance, set[str](), instance.blamed
        self.at_first, kind = self.snapshot(), type(instance.plugin)
        self._is_in_hook = False

        def read(plugin: Any, name: str) -> Any:
            if self._is_in_hook:
                self.reads.add(name)
            return object.__getattribute__(plugin, name)

        instance.plugin.__class__ = type(kind.__name__, (kind,), {"__getattribute__": read})
        instance.blamed = self._watched  # type: ignore[method-assign]

    def snapshot(self) -> dict[str, str]:
        state = self.instance.state_dict()
        return {name: json.dumps(one, default=_as_list) for name, one in state.items()}

    def changed_since(self, before: dict[str, str]) -> set[str]:
        return {name for name, value in self.snapshot().items() if before.get(name) != value}

    @contextmanager
    def _watched(self, hook: str) -> Iterator[None]:
        before, self._is_in_hook = global_random_state(), not hook.endswith("state_dict")
        with self._blamed(hook):
            yield
        self._is_in_hook = False
        if hook != "end_cycle" and global_random_state() != before:
            raise PluginError(
                f"{self.instance.recipe}.{hook} draws from a global generator, so the run would "
                "not repeat. Use a hook's rng. A loss can get numbers through `extras`."
            )


def _as_list(array: np.ndarray[Any, Any]) -> Any:
    return array.tolist()
