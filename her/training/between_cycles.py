"""The stage at which plugins change weights, rates and noise, alike on every rank."""

import math
from functools import partial
from typing import Any

import torch

from her.agent.learner import Learner
from her.base.seeding import Purpose, stream
from her.plugins.instances import PluginError, columns_from, seeded_globals
from her.plugins.views import Controls
from her.training.replica import Replica
from her.training.sampler import Sampler
from her.training.team import Team


def let_plugins_act(replica: Replica, team: Team, sampler: Sampler) -> dict[str, float]:
    """Call each plugin's `end_cycle`, and return their metrics. Collective."""
    learner, model, run, answers = replica.learner, replica.model, replica.run, []
    for one in replica.hooks.having["end_cycle"]:
        place = replica.hooks.all.index(one)
        rng = stream(run.config.seed, Purpose.PLUGINS, run.updates, place)
        controls = Controls(
            networks=model.trained,
            targets=model.targets,
            rates=learner.optimizer.rates,
            noise=replica.noise,
            rng=rng,
            sample=partial(sampler.joined_sample, rng=rng),
            of_workers=partial(team.attribute_of_workers, place),
            reset_momentum=partial(_reset_momentum, learner),
        )
        parameters = [*map(id, model.trained.parameters())]
        with seeded_globals(rng, run.device), model.editing(), one.noting_changes() as names:
            answers.append((one, one.call("end_cycle", controls)))
            if fault := _fault_in(controls, parameters):
                raise PluginError(f"{one.spec}.end_cycle must {fault}.")
        learner.forget_recordings()
        for worker in team.workers:
            worker.hooks.all[place].copy_from(one, names, model.trained)
    return columns_from(answers, "end_cycle")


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
    for one in learner.model.trained.parameters():
        if one is parameter:
            places = first + torch.arange(one.numel(), device=one.device).view_as(one)
            return learner.optimizer.forget(places[index].flatten())
        first += one.numel()
    raise ValueError("reset_momentum takes a parameter of controls.networks")
