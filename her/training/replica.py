"""What all workers share: networks, normaliser and noise. Each rank holds an equal copy."""

import dataclasses
import hashlib
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np

from her.agent.device import device_for
from her.agent.inputs import NO_CLIP, Inputs
from her.agent.learner import Learner
from her.agent.model import Model
from her.agent.normalizer import Normalizer
from her.agent.policy import Policy
from her.base.arrays import Array, State
from her.base.errors import NonFiniteError
from her.base.ids import NO_TASK
from her.base.seeding import Purpose, stream
from her.config.settings import Config, experiment_of
from her.envs.task import Task
from her.plugins.instances import seeded_globals
from her.plugins.loading import PluginSpec
from her.plugins.network_hooks import NetworkHooks
from her.plugins.state import mark_constants
from her.plugins.views import Noise, RunView
from her.plugins.worker_hooks import WorkerHooks
from her.replay.rewards import RewardRange
from her.training.counters import Counters
from mpi_utils.world import World


class Replica:
    def __init__(
        self,
        config: Config,
        task: Task,
        world: World,
        plugins: Sequence[PluginSpec],
        counts: Counters,
    ) -> None:
        layout, device = task.layout, device_for(config, world)
        horizon = task.cut_to(config.train_horizon).horizon
        self.run = run = RunView(config, layout, horizon, task.scales, counts, device)
        run.endings.merge(task.endings.as_row())
        self.reward_range = RewardRange()  # of all workers, up to the latest episodes
        self.hooks = hooks = NetworkHooks(plugins, run)
        clip = NO_CLIP if config.clip_obs == "auto" else config.clip_obs
        plain = Inputs.plain(layout, clip, with_achieved=task.sees_achieved_goal)
        with ExitStack() as building:
            self._set_in_building = [building.enter_context(x.noting_changes()) for x in hooks.all]
            inputs = hooks.inputs(plain)
            with seeded_globals(stream(config.seed, Purpose.NETWORKS), device):
                trained, inputs = hooks.networks(inputs)
            self.demos = hooks.demos(int(config.batch_size))
        for one in hooks.all:
            mark_constants(one.plugin)
        losses = hooks.losses(list(trained))
        self.model = Model(trained, device, config.precision, has_user_code=hooks.has_user_code)
        self.learner = Learner(config, world, hooks.algorithm.plugin, self.model, losses)
        self.normalizer = Normalizer.for_task(inputs, task.scales, config.clip_range)
        self.noise = Noise(float(config.noise_eps), float(config.random_eps))
        self.policy = Policy(
            env_name=config.env_name,
            env_kwargs={}
            if config.env_name == NO_TASK
            else config.env_kwargs | config.test_env_kwargs,
            env_wrappers=config.env_wrappers,
            layout=run.layout,
            inputs=inputs,
            normalizer=self.normalizer,
            own_actor=self._spec_for("actor"),
            own_encoder=self._spec_for("encoder") if inputs.images else None,
            keys=config.actor_keys,
            network_format=task.scales.network_format,
            **dict[str, Any](self.model.acting),
        )
        tested: Any = self.model.averaged if config.average_policy else self.model.acting
        self.result = dataclasses.replace(self.policy, **tested)  # is evaluated and saved
        run.attach(self.policy, self.model.networks)
        if self.demos:
            steps = self.demos.buffer.steps_since(0)
            self.add_sums(self.sums_of(steps.states_at(steps.t)))

    def sums_of(self, states: Array) -> Array:
        """What these states add to the statistics of the inputs and of the pixels, in one row."""
        sums = self.normalizer.sums_of(self.policy.raw_inputs(states))
        if not self.model.measures_pixels:
            return sums
        return np.append(sums, self.policy.inputs.pixel_sums(states, self.run.layout))

    def add_sums(self, sums: Array) -> None:
        of_numbers, of_pixels = np.split(sums, [len(self.normalizer.totals)])
        self.normalizer.add(of_numbers)
        if self.model.measures_pixels:
            self.model.add_pixel_sums(of_pixels.reshape(3, -1))

    def hand_over(self, hooks: WorkerHooks) -> None:
        """Give a new worker's plugins the attributes that were set in building the networks."""
        for own, theirs, names in zip(
            self.hooks.all, hooks.all, self._set_in_building, strict=True
        ):
            theirs.copy_from(own, names, self.model.trained)
            mark_constants(theirs.plugin)

    def return_bounds(self) -> tuple[float, float]:
        """The interval that the critic's targets are clipped to."""
        clip, scales = self.run.config.clip_return, self.run.scales
        if clip == "auto" and not self.learner.algorithm.values_are_returns:
            clip = "none"
        low, high = self.reward_range.return_bounds(scales.gamma, clip)
        return scales.critics_values(low), scales.critics_values(high)

    def digest(self) -> str:
        """Hash the networks and the normaliser, which must be equal on all ranks."""
        digest = hashlib.sha256()
        state = self.model.state_dict()
        for values in (state["weights"], state["target_weights"], self.normalizer.totals):
            if not np.isfinite(values).all():
                raise NonFiniteError("NaN or infinity in the weights or the normaliser.")
            digest.update(values.tobytes())
        for values in state["buffers"].values():
            digest.update(values.tobytes())
        return f"h{digest.hexdigest()[:16]}"

    def state_dict(self) -> State:
        return {
            "learner": self.learner.state_dict(),
            "normalizer": self.normalizer.state_dict(),
            "scales": vars(self.run.scales),
            "endings": vars(self.run.endings),
            "reward_range": vars(self.reward_range),
            "noise": vars(self.noise),
            "plugins": self.hooks.state_dict(),
            "own_critic": self._spec_for("critic"),
        }

    def load_state_dict(self, state: State) -> None:
        self.hooks.load_state_dict(state["plugins"])
        self.learner.load_state_dict(state["learner"])
        self.normalizer.load_state_dict(state["normalizer"])
        vars(self.run.endings).update(state["endings"])
        vars(self.reward_range).update(state["reward_range"])
        vars(self.noise).update(state["noise"])

    def _spec_for(self, network: str) -> State | None:
        """What it takes to build the network again, if a user's code supplied it."""
        one = self.hooks.builder_of(network)
        is_stock = getattr(one.spec.kind, network).__module__.startswith("her.agent.")
        if one is self.hooks.algorithm and is_stock:
            return None
        settings = experiment_of(vars(self.run.config))
        return {
            "plugin": one.spec.source,
            "settings": settings,
            "horizon": self.run.horizon,
            "scales": vars(self.run.scales),
        }
