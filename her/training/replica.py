"""What all workers share: networks, normaliser, noise and waypoints. Each rank has a copy."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from torch import nn

from her.agent.device import device_for
from her.agent.inputs import Inputs, Normalizer
from her.agent.learner import Learner
from her.agent.model import Model
from her.agent.policy import Policy
from her.base.arrays import State
from her.base.errors import NonFiniteError
from her.base.ids import NO_TASK
from her.config.settings import experiment_of
from her.config.values import Settings
from her.envs.task import Task
from her.plugins.loading import PluginSpec, algorithm_spec
from her.plugins.network_hooks import NetworkHooks
from her.plugins.views import Noise, RunView
from her.replay.sampling import RewardRange
from her.training.counters import Counters
from her.training.planner import Planner
from mpi_utils.world import World


class Replica:
    def __init__(
        self,
        settings: Settings,
        task: Task,
        world: World,
        plugins: Sequence[PluginSpec],
        counters: Counters,
    ) -> None:
        self.counters = counters
        device = device_for(settings, world)
        horizon = task.cut_to(settings.train_horizon).horizon
        has_sequences = algorithm_spec(settings).kind.needs_action_sequences
        per_row = settings.n_step if has_sequences else 1
        self.run = RunView(
            settings, task.layout, horizon, task.scales, counters, device, self, per_row
        )
        self.run.endings.merge(task.endings.as_row())
        self.reward_range = RewardRange()  # of all workers, up to the latest episodes
        self.noise = Noise(float(settings.noise_eps), float(settings.random_eps))

        plain = Inputs.plain(task.layout, settings.clip_obs, with_achieved=task.sees_achieved_goal)
        self.hooks = NetworkHooks(plugins, self.run, plain)
        self.demos = self.hooks.demos
        self.normalizer = Normalizer.for_task(self.hooks.inputs, task.scales, settings.clip_range)
        self.model = Model(
            self.hooks.networks,
            device,
            settings.precision,
            has_user_code=self.hooks.has_user_code,
            readers=self.hooks.inputs.readers,
        )
        self.learner = Learner(
            settings,
            world,
            self.hooks.algorithm.plugin,
            self.model,
            self.hooks.losses,
            timing_allreduce=partial(counters.timing, "allreduce"),
        )

        self.policy = self._policy_with(self.model.acting)  # it collects the episodes
        evaluated = self.model.averaged if settings.average_policy else self.model.acting
        self._bare_result = self._policy_with(evaluated)
        self.planner = Planner(settings, task, world)

    @property
    def result(self) -> Policy:
        """The policy that is evaluated and saved."""
        return replace(self._bare_result, waypoints=self.planner.waypoints)

    def digest(self) -> str:
        """Hash the networks, the normaliser and the waypoints, which must be equal on all ranks."""
        digest = hashlib.sha256()
        state = self.model.state_dict()
        for values in (state["weights"], state["target_weights"], self.normalizer.totals):
            if not np.isfinite(values).all():
                raise NonFiniteError("NaN or infinity in the weights or the normaliser.")
            digest.update(values.tobytes())
        for values in state["buffers"].values():
            digest.update(values.tobytes())
        waypoints = self.planner.waypoints
        for values in waypoints.arrays().values() if waypoints else ():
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
            "planner": self.planner.state_dict(),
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
        if self.run.config.waypoints:
            self.planner.load_state_dict(state["planner"])

    def _policy_with(self, networks: nn.ModuleDict) -> Policy:
        settings = self.run.config
        has_encoder = "encoder" in networks
        has_memory = "memory" in networks
        env_kwargs = settings.env_kwargs | settings.test_env_kwargs
        return Policy(
            env_name=settings.env_name,
            env_kwargs={} if settings.env_name == NO_TASK else env_kwargs,
            env_wrappers=settings.env_wrappers,
            layout=self.run.layout,
            inputs=self.hooks.inputs,
            normalizer=self.normalizer,
            actor=networks["actor"],
            encoder=networks["encoder"] if has_encoder else None,
            own_actor=self._spec_for("actor"),
            own_encoder=self._spec_for("encoder") if has_encoder else None,
            memory=networks["memory"] if has_memory else None,
            own_memory=self._spec_for("memory") if has_memory else None,
            keys=settings.actor_keys,
            network_format=self.run.scales.network_format,
        )

    def _spec_for(self, network: str) -> State | None:
        """What it takes to build the network again, if a user's code supplied it."""
        builder = self.hooks.builder_of(network)
        if getattr(builder.spec.kind, network).__module__.startswith("her."):
            return None
        per_row = self.run.actions_per_row
        return {
            "plugin": builder.spec.source,
            "settings": experiment_of(vars(self.run.config.stored)),
            "horizon": self.run.horizon,
            "scales": vars(self.run.scales),
            **({"actions_per_row": per_row} if per_row > 1 else {}),
        }
