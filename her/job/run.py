"""A trainer together with its folder: evaluation, the log and checkpoints."""

import json
import math
from pathlib import Path

from her.base.arrays import State
from her.base.errors import InputError, NonFiniteError
from her.base.seeding import Purpose, stream
from her.config.settings import experiment_of
from her.envs.episodes import Episode
from her.job.planning import Plan
from her.store.checkpoint import Stateful, load_checkpoint, save_checkpoint
from her.store.folder import MANIFEST
from her.store.log import Log, Row
from her.store.policy_file import policy_bytes
from her.training.cycle import Trainer
from her.training.evaluation import Evaluator, means_of, measures_of, rounds_for
from mpi_utils.guard import check_replicas


class Run:
    def __init__(self, plan: Plan, trainer: Trainer, folder: Path) -> None:
        self.plan, self.trainer, self.folder = plan, trainer, folder
        self.log = Log(folder)
        self._is_root = trainer.world.is_root
        self._evaluator, task = None, plan.test_task
        # Where an episode depends on those before it, one rank must play them all.
        is_shared = task.instances == "side by side"
        self._players = trainer.world.size if is_shared else 1
        if trainer.world.rank < min(self._players, rounds_for(trainer.config.n_test_rollouts)):
            self._evaluator = Evaluator(task, trainer.config.n_test_rollouts)

    def close_epoch(self) -> Row:
        """Check the replicas, share out the test episodes, and let rank 0 log them."""
        trainer, counters, replica = self.trainer, self.trainer.counters, self.trainer.replica
        replica_hash = replica.digest()
        check_replicas(trainer.world, replica_hash)
        with counters.stopwatch.timing("eval"):
            rng = stream(trainer.config.seed, Purpose.EVALUATION, counters.epoch)
            share = (replica.result, rng, trainer.world.rank, self._players)
            episodes = self._evaluator.play(*share) if self._evaluator else iter(())
            scores = means_of(map(self._measures, episodes), trainer.world)
        row = counters.close_epoch(scores, replica_hash)
        if self._is_root:
            self.log.add(row, policy_bytes(replica.result))
        trainer.world.wait()
        return row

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
        settings = json.loads(json.dumps(vars(self.trainer.config)))
        stored = state["experiment"]
        if changed := [name for name in stored if stored[name] != settings[name]]:
            raise InputError(
                f"The checkpoint in {self.folder} is from another run than its {MANIFEST}: it has "
                + ", ".join(f"{name} {stored[name]}, not {settings[name]}" for name in changed)
                + "."
            )
        for name, part in self._shared_parts().items():
            part.load_state_dict(state[name])

    def _measures(self, episode: Episode) -> dict[str, float]:
        values = self.trainer.replica.run.values(episode.states[:-1], episode.actions)
        if not math.isfinite(values.sum()):
            raise NonFiniteError("NaN or infinity in the critic's values of a test episode.")
        return measures_of(episode, self.plan.test_task) | {"mean_q": float(values.mean())}

    def _shared_parts(self) -> dict[str, Stateful]:
        return {"replica": self.trainer.replica, "counters": self.trainer.counters, "log": self.log}

    def _worker_parts(self) -> dict[str, Stateful]:
        return {f"worker-{worker.index}": worker for worker in self.trainer.team.workers}
