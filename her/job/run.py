"""A trainer together with its folder: evaluation, the log and checkpoints."""

import math
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from her.base.arrays import State
from her.base.errors import InputError, NonFiniteError
from her.base.seeding import Purpose, draw_seeds, stream
from her.config.settings import CAMERA_SHIFT, experiment_of, identity_of
from her.config.units import per_reward_unit
from her.envs.episodes import Episode
from her.job.planning import Plan
from her.job.task_facts import facts_of
from her.store.checkpoint import Stateful, load_checkpoint, save_checkpoint
from her.store.folder import MANIFEST
from her.store.log import Log, Row
from her.store.policy_file import policy_bytes
from her.training.cycle import Trainer
from her.training.evaluation import LOCK_STEP_ENVS, Evaluator, means_of, measures_of
from mpi_utils.guard import agree_on, check_replicas


class Run:
    def __init__(self, plan: Plan, trainer: Trainer, folder: Path) -> None:
        self.plan, self.trainer, self.folder = plan, trainer, folder
        self.log = Log(folder)
        self._is_root = trainer.world.is_root
        self._evaluator, task, world = None, plan.evaluation_task, trainer.world
        # Where an episode depends on those before it, one rank must roll out all of them.
        self._evaluating_ranks = world.size if task.instances == "side by side" else 1
        episodes = trainer.config.n_test_rollouts
        rounds = math.ceil(episodes / (task.batch_rows or LOCK_STEP_ENVS))
        if world.rank < min(self._evaluating_ranks, rounds):
            others = range(task.lock_step_size(min(episodes, LOCK_STEP_ENVS)) - 1)
            envs = [task.borrow(), *(task.build() for _ in others)]
            self._evaluator = Evaluator(task, envs, trainer.replica.run.endings)

    def settings(self) -> dict[str, Any]:
        """The config as a dict, with the value in use in the place of each `auto`."""
        config, scales = self.trainer.config, self.plan.task.scales
        used = {
            "reward_unit": scales.reward,
            "std_floor": scales.floors,
            "min_move": scales.min_move,
        }
        used |= {"clip_obs": self.trainer.replica.policy.inputs.clip}
        for name in ("action_l2", "initial_temperature", "bc_weight"):
            used[name] = per_reward_unit(config, name, scales.reward) * scales.reward
        used["image_shift"] = CAMERA_SHIFT if self.plan.task.camera_keys else 0.0
        used["target_entropy"] = -self.plan.task.layout.action_size
        return {name: used.get(name, x) if x == "auto" else x for name, x in vars(config).items()}

    def close_epoch(self) -> Row:
        """Check the replicas, share out the evaluation episodes, and let rank 0 log them."""
        trainer, counters, replica = self.trainer, self.trainer.counters, self.trainer.replica
        replica_hash = replica.digest()
        check_replicas(trainer.world, replica_hash)
        with counters.stopwatch.timing("eval"):
            scores = self.evaluate()
        row = counters.close_epoch(scores, replica_hash)
        if self._is_root:
            self.log.add(row, policy_bytes(replace(replica.result, facts=self._facts())))
        trainer.world.wait()
        return row

    def evaluate(self) -> dict[str, float]:
        """Score the policy on this epoch's evaluation episodes. Collective."""
        trainer, world = self.trainer, self.trainer.world
        rng = stream(trainer.config.seed, Purpose.EVALUATION, trainer.counters.epoch)
        seeds = draw_seeds(rng, trainer.config.n_test_rollouts)
        share = (trainer.replica.result, seeds, world.rank, self._evaluating_ranks)
        episodes = self._evaluator.roll_out(*share) if self._evaluator else iter(())
        rows: Iterable[dict[str, float]] = map(self._measures, episodes)
        if self.plan.task.is_single:  # all ranks must learn of its failure, to save first
            with agree_on(Exception, world):
                rows = list(rows)
        return means_of(rows, world)

    def save(self) -> None:
        # A replica that is not finite, or has drifted, must not replace the last good checkpoint.
        check_replicas(self.trainer.world, self.trainer.replica.digest())
        shared = {"shared": self} if self._is_root else {}
        save_checkpoint(self.folder, self.trainer.world, {**shared, **self._worker_parts()})

    def load(self) -> None:
        load_checkpoint(self.folder, {"shared": self, **self._worker_parts()})

    def close(self) -> None:
        if self._evaluator:
            self._evaluator.close()

    def state_dict(self) -> State:
        """What all workers share."""
        parts = {name: part.state_dict() for name, part in self._shared_parts().items()}
        return {"experiment": experiment_of(vars(self.trainer.config)), **parts}

    def load_state_dict(self, state: State) -> None:
        settings, stored = identity_of(vars(self.trainer.config)), identity_of(state["experiment"])
        if changed := [name for name in stored if stored[name] != settings[name]]:
            raise InputError(
                f"The checkpoint in {self.folder} is from another run than its {MANIFEST}: it has "
                + ", ".join(f"{name} {stored[name]}, not {settings[name]}" for name in changed)
                + "."
            )
        for name, part in self._shared_parts().items():
            part.load_state_dict(state[name])

    def _facts(self) -> State:
        """What `her eval` and a warm start need to know of the task without trying it."""
        config, endings = self.trainer.config, self.trainer.replica.run.endings
        facts = facts_of(replace(self.plan.task, endings=endings), config)
        return facts | {"goal_tolerance": config.goal_tolerance}

    def _measures(self, episode: Episode) -> dict[str, float]:
        if not self.trainer.replica.model.networks.has_values:
            return measures_of(episode, self.plan.evaluation_task)
        values = self.trainer.replica.run.values(episode.states[:-1], episode.actions)
        if not math.isfinite(values.sum()):
            raise NonFiniteError("NaN or infinity in the critic's values of an evaluation episode.")
        return measures_of(episode, self.plan.evaluation_task) | {"mean_q": float(values.mean())}

    def _shared_parts(self) -> dict[str, Stateful]:
        return {"replica": self.trainer.replica, "counters": self.trainer.counters, "log": self.log}

    def _worker_parts(self) -> dict[str, Stateful]:
        return {f"worker-{worker.index}": worker for worker in self.trainer.team.workers}
