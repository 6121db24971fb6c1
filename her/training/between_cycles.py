"""The stage at which plugins change weights, rates and noise, alike on every rank."""

import copy
import math
from functools import partial
from typing import Any

import torch

from her.agent.learner import Learner
from her.base.seeding import Purpose, stream
from her.plugins.instances import Instance, PluginError, columns_from, seeded_globals
from her.plugins.views import Controls
from her.training.batches import Batcher
from her.training.replica import Replica
from her.training.worker import Worker, of_all_workers
from mpi_utils.world import World


def let_plugins_act(
    replica: Replica, workers: list[Worker], batcher: Batcher, world: World
) -> dict[str, float]:
    """Call each plugin's `end_cycle`, and return their metrics. Collective."""
    learner = replica.learner
    model = replica.model
    run = replica.run
    answers = []
    for instance in replica.hooks.having["end_cycle"]:
        place = replica.hooks.all.index(instance)
        of_workers = [worker.hooks.all[place] for worker in workers]
        rng = stream(run.config.seed, Purpose.PLUGINS, run.updates, place)
        controls = Controls(
            networks=model.trained,
            targets=model.targets,
            rates=learner.optimizer.rates,
            noise=replica.noise,
            rng=rng,
            sample=partial(batcher.joined_sample, rng=rng),
            of_workers=partial(_gather_attribute, of_workers, world),
            reset_momentum=partial(_reset_momentum, learner),
        )
        parameters = [*map(id, model.trained.parameters())]
        with seeded_globals(rng, run.device), model.editing(), instance.tracking_changes() as names:
            answers.append((instance, instance.call("end_cycle", controls)))
            fault = _fault_in(controls, parameters)
            if fault:
                raise PluginError(f"{instance.spec}.end_cycle must {fault}.")
        learner.forget_recordings()
        for of_worker in of_workers:
            of_worker.copy_from(instance, names, model.trained)
    return columns_from(answers, "end_cycle")


def _gather_attribute(instances: list[Instance], world: World, name: str) -> list[Any]:
    own = [getattr(instance.plugin, name) for instance in instances]
    return of_all_workers(copy.deepcopy(own), world)


def _fault_in(controls: Controls, parameters: list[int]) -> str | None:
    if [*map(id, controls.networks.parameters())] != parameters:
        return "change weights in place, and not replace parameters or layers"
    if set(controls.rates) != set(controls.networks):
        return f"set rates only for {', '.join(controls.networks)}"
    if set(vars(controls.noise)) != {"noise_eps", "random_eps"}:
        return "set only noise.noise_eps and noise.random_eps"
    for values in (controls.rates, vars(controls.noise)):
        values.update({name: float(value) for name, value in values.items()})
        if not all(0 <= value < math.inf for value in values.values()):
            return "keep rates and noise finite, and not below 0"
    return None


def _reset_momentum(learner: Learner, parameter: torch.Tensor, index: Any = ...) -> None:
    first = 0
    for weights in learner.model.trained.parameters():
        if weights is parameter:
            places = first + torch.arange(weights.numel(), device=weights.device).view_as(weights)
            return learner.optimizer.forget(places[index].flatten())
        first += weights.numel()
    raise ValueError("reset_momentum takes a parameter of controls.networks")
