"""A trainer together with its folder: the loop over epochs, evaluation, the log and checkpoints."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Literal, Protocol

import numpy as np

from her.agent.policy import Policy
from her.base.arrays import State
from her.base.errors import InputError, NonFiniteError, warn
from her.base.seeding import Purpose, draw_seeds, stream
from her.config.settings import BUDGETS, Config, experiment_of, identity_of
from her.envs.episodes import Episode
from her.job.experience import Kept
from her.job.flatness import why_flat
from her.job.planning import Plan
from her.job.task_facts import facts_of
from her.store.boards import Board, open_boards
from her.store.checkpoint import Stateful, current_snapshot, load_checkpoint, save_checkpoint
from her.store.folder import MANIFEST
from her.store.log import Log, Row
from her.store.policy_file import policy_bytes
from her.training.cycle import Trainer
from her.training.evaluation import LOCK_STEP_ENVS, Evaluator, means_of, measures_of, values_along
from mpi_utils.guard import agree_on, check_replicas

Listener = Callable[[Row], object]
Every = Literal["cycle", "epoch"]


class Display(Protocol):
    def show_start(self, success_rate: float) -> None: ...
    def show_cycle(self) -> None: ...
    def show_epoch(self, row: Row) -> None: ...
    def show_end(self, *, finished: bool) -> None: ...


class Run:
    """Its methods are collective."""

    def __init__(self, plan: Plan, trainer: Trainer, folder: Path, kept: Kept | None) -> None:
        self.plan = plan
        self.trainer = trainer
        self.folder = folder
        self.kept = kept  # if this job has begun it from an earlier run or stage
        self.log = Log(folder)
        self.snapshot: Path | None = None  # the checkpoint that it has last written or read
        self.is_mid_cycle = False  # If so, only the checkpoint has a state to go on from.
        self._is_root = trainer.world.is_root
        self._boards: list[Board] = []
        self._last_row: Row = {"success_rate": math.nan}
        # Where an episode depends on those before it, one rank must roll out all of them.
        is_divisible = plan.evaluation_task.instances == "side by side"
        self._evaluating_ranks = trainer.world.size if is_divisible else 1
        self._evaluator = self._build_evaluator()

    @property
    def policy(self) -> Policy:
        """The policy that is evaluated and saved. Its networks are the live ones."""
        return replace(self.trainer.replica.result, facts=self._facts())

    def train(
        self,
        display: Display,
        stop_requested: Callable[[], bool],
        listener: Listener | None,
        every: Every = "epoch",
    ) -> bool:
        """Train to the end of the budget and return True, or save on request and return False."""
        with agree_on(InputError, self.trainer.world):
            if self._is_root and not self._boards:
                self._boards = open_boards(self.folder, self.trainer.settings, self.log.rows)
        try:
            finished = self._train_epochs(display, stop_requested, listener, every)
        except Exception as error:
            # A robot's steps are dear, and no resume could take the same ones again.
            if self.plan.task.is_single and getattr(error, "raised_on_all_ranks", False):
                self.save()
                display.show_end(finished=False)
            raise
        display.show_end(finished=finished)
        return finished

    def set_budget(self, config: Config) -> None:
        """Take the budget of a config that is otherwise the run's own."""
        budget = {name: getattr(config, name) for name in BUDGETS.values()}
        settings = replace(self.plan.settings, stored=config, **budget)
        self.plan = replace(self.plan, settings=settings)
        self.trainer.settings = self.trainer.replica.run.config = settings

    def close_epoch(self) -> Row:
        """Check the replicas, share out the evaluation episodes, and let rank 0 log them."""
        counters = self.trainer.counters
        replica = self.trainer.replica
        replica_hash = replica.digest()
        check_replicas(self.trainer.world, replica_hash)
        with counters.timing("eval"):
            scores = self.evaluate()
        row = counters.close_epoch(scores | replica.planner.columns(), replica_hash)
        if self._is_root:
            self.log.add(row, policy_bytes(self.policy))
        for board in self._boards:
            board.add(row)
        self._last_row = {"success_rate": math.nan} | row
        self.trainer.world.wait()
        return row

    def evaluate(self) -> dict[str, float]:
        """Score the policy on this epoch's evaluation episodes."""
        trainer = self.trainer
        world = trainer.world
        rng = stream(trainer.settings.seed, Purpose.EVALUATION, trainer.counters.epoch)
        seeds = draw_seeds(rng, trainer.settings.n_test_rollouts)
        episodes: Iterable[Episode] = ()
        if self._evaluator:
            policy = trainer.replica.result
            episodes = self._evaluator.roll_out(policy, seeds, world.rank, self._evaluating_ranks)
        rows: Iterable[dict[str, float]] = map(self._measures, episodes)
        if self.plan.task.is_single:  # all ranks must learn of its failure, to save first
            with agree_on(Exception, world):
                rows = list(rows)
        return means_of(rows, world)

    def save(self) -> None:
        # A replica that is not finite, or has drifted, must not replace the last good checkpoint.
        check_replicas(self.trainer.world, self.trainer.replica.digest())
        shared = {"shared": self} if self._is_root else {}
        parts = {**shared, **self._worker_parts()}
        self.snapshot = save_checkpoint(self.folder, self.trainer.world, parts)

    def load(self) -> None:
        load_checkpoint(self.folder, {"shared": self, **self._worker_parts()})
        self.snapshot = current_snapshot(self.folder)

    def close(self) -> None:
        if self._evaluator:
            self._evaluator.close()
        for board in self._boards:
            board.close()

    def state_dict(self) -> State:
        """What all workers share."""
        parts = {name: part.state_dict() for name, part in self._shared_parts().items()}
        return {"experiment": experiment_of(vars(self.plan.config)), **parts}

    def load_state_dict(self, state: State) -> None:
        settings = identity_of(vars(self.plan.config))
        stored = identity_of(state["experiment"])
        changed = [name for name in stored if stored[name] != settings[name]]
        if changed:
            raise InputError(
                f"The checkpoint in {self.folder} is from another run than its {MANIFEST}: it has "
                + ", ".join(f"{name} {stored[name]}, not {settings[name]}" for name in changed)
                + "."
            )
        for name, part in self._shared_parts().items():
            part.load_state_dict(state[name])
        self._last_row |= self.log.rows[-1] if self.log.rows else {}

    def _train_epochs(
        self,
        display: Display,
        stop_requested: Callable[[], bool],
        listener: Listener | None,
        every: Every,
    ) -> bool:
        counters = self.trainer.counters
        settings = self.trainer.settings
        self._evaluate_the_start(display)
        may_warn = self._is_root
        while not counters.is_finished(settings):
            is_stopped = False
            while not (counters.is_epoch_over(settings) or is_stopped):
                self.is_mid_cycle = True
                self.trainer.run_cycle()
                self.is_mid_cycle = False
                display.show_cycle()
                # Asked after the cycle, so that even the shortest job gets further than the last.
                if self.trainer.world.any(stop_requested()):
                    self.save()
                    return False
                # An epoch's last cycle is reported below, with its evaluation.
                if every == "cycle" and not counters.is_epoch_over(settings):
                    is_stopped = self._says_to_stop(listener, self._latest_metrics())

            row = self.close_epoch()
            is_finished = counters.is_finished(settings)
            if counters.epoch % settings.save_interval == 0 or is_finished:
                self.save()
            # After saving: under `mpirun | head`, a line that nobody reads gets the ranks killed.
            display.show_epoch(row)
            warning = may_warn and why_flat(self.log.rows_of_stage, is_finished)
            if warning:
                may_warn = False
                warn(warning)
            metrics = self._last_row if every == "cycle" else row
            if (is_stopped or self._says_to_stop(listener, metrics)) and not is_finished:
                self.save()
                return False
        return True

    def _evaluate_the_start(self, display: Display) -> None:
        counters = self.trainer.counters
        settings = self.trainer.settings
        has_learnt_before = settings.init_from or counters.stage > 1
        if has_learnt_before and settings.n_test_rollouts and not counters.has_stage_begun:
            success_rate = self.evaluate()["success_rate"]
            counters.add_metrics({"start_success_rate": success_rate})
            self._last_row = {"success_rate": success_rate}
            display.show_start(success_rate)

    def _latest_metrics(self) -> Row:
        return self._last_row | self.trainer.counters.row_so_far({})

    def _says_to_stop(self, listener: Listener | None, metrics: Row) -> bool:
        """Whether the listener of any rank does."""
        try:
            answer = listener(dict(metrics)) if listener else None
        except Exception:
            if self.trainer.world.size == 1:  # Of several, the others cannot be told to save.
                self.save()
            raise
        # Only True stops, and not whatever a logging call happens to return.
        return self.trainer.world.any(answer is True or answer is np.True_)

    def _build_evaluator(self) -> Evaluator | None:
        """Only a rank that gets evaluation episodes builds environments for them."""
        task = self.plan.evaluation_task
        n_episodes = self.trainer.settings.n_test_rollouts
        n_rounds = math.ceil(n_episodes / (task.batch_rows or LOCK_STEP_ENVS))
        if self.trainer.world.rank >= min(self._evaluating_ranks, n_rounds):
            return None
        n_envs = task.lock_step_size(min(n_episodes, LOCK_STEP_ENVS))
        envs = [task.shared_instance(), *(task.build() for _ in range(n_envs - 1))]
        return Evaluator(task, envs, self.trainer.replica.run.endings)

    def _facts(self) -> State:
        """What `her eval` and a warm start need to know of the task without trying it."""
        config = self.plan.config
        endings = self.trainer.replica.run.endings
        facts = facts_of(replace(self.plan.task, endings=endings), config)
        return facts | {"goal_tolerance": config.goal_tolerance}

    def _measures(self, episode: Episode) -> dict[str, float]:
        if not self.trainer.replica.model.networks.has_values:
            return measures_of(episode, self.plan.evaluation_task)
        values = values_along(episode, self.trainer.replica.run)
        if not math.isfinite(values.sum()):
            raise NonFiniteError("NaN or infinity in the critic's values of an evaluation episode.")
        return measures_of(episode, self.plan.evaluation_task) | {"mean_q": float(values.mean())}

    def _shared_parts(self) -> dict[str, Stateful]:
        return {"replica": self.trainer.replica, "counters": self.trainer.counters, "log": self.log}

    def _worker_parts(self) -> dict[str, Stateful]:
        return {f"worker-{worker.index}": worker for worker in self.trainer.workers}
