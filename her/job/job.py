"""An open run. Commands, `her.train` and `her.Agent` all train through this one object."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any

from her.base.errors import InputError
from her.config.settings import BUDGETS, Config
from her.envs.building.sharing import Holder, held_by
from her.job.console import console_for
from her.job.memory import check_memory
from her.job.resources import compute_settings
from her.job.run import Every, Listener, Run
from her.job.stages import Change, open_stage, reopen_untrained
from her.job.startup import open_run, record_resume, unedited_sources
from her.job.turn import Turn
from her.store.checkpoint import current_snapshot
from her.store.folder import lock
from her.store.manifest import read_manifest, write_manifest
from her.store.stages import undo_an_unsaved_stage
from mpi_utils.guard import agree_on


class Job:
    """Its methods are collective. Between turns it holds no lock, and its clock stands still."""

    def __init__(self, config: Config, turn: Turn) -> None:
        self.holder = Holder()  # of the task's shared instance, which outlives a stage
        self._parts = ExitStack()  # what the run holds open
        self._has_shown_summary = False
        self._enter(turn, config)
        try:
            self.run = open_run(config, turn.world, self._parts, turn.held)
        except BaseException:
            self.close()
            raise
        # The task of a finished run is compared with the stored one only if it trains on.
        self._has_unchecked_task = self.run.trainer.counters.is_finished(self.run.plan.settings)
        turn.held.callback(self._pause)

    def go_on(self, turn: Turn) -> None:
        """Begin a later turn."""
        run = self.run
        self._enter(turn, run.plan.config)
        with agree_on(InputError, turn.world):
            if turn.world.is_root:
                undo_an_unsaved_stage(run.folder)
                turn.held.enter_context(lock(run.folder))
                if current_snapshot(run.folder) != run.snapshot:
                    raise InputError(
                        f"Another job has trained in {run.folder} since this agent did. "
                        "Go on from there with her.Agent.load."
                    )
        run.trainer.counters.wall_time = self._wall_time
        turn.held.callback(self._pause)
        if run.is_mid_cycle:
            self._reopen(run.plan.config, turn)

    def apply(self, change: Change, turn: Turn, facts: dict[str, Any]) -> None:
        """Take on other settings in the cheapest way, and add the facts to config.json."""
        run = self.run
        config = run.plan.config
        if self._has_unchecked_task and change.names and not change.has_new_task:
            with agree_on(InputError, turn.world):
                if turn.world.is_root:
                    record_resume(run, unedited_sources(run))
            self._has_unchecked_task = False
        is_only_a_budget = {*change.names} <= {*BUDGETS.values()} and not change.is_a_stage
        # A plugin or an algorithm of the user's may have read the budget.
        may_matter = config.has_users_learning or not is_only_a_budget
        if may_matter and not run.trainer.counters.updates:
            self._replace_run(partial(reopen_untrained, change, more_facts=facts))
        elif change.is_a_stage:
            self._replace_run(partial(open_stage, change, more_facts=facts))
        elif is_only_a_budget:
            self._extend(change.of_settled_values())
        else:
            run.save()
            self._reopen(change.of_settled_values(), turn)
        turn.held.enter_context(compute_settings(self.run.plan.config.threads))
        self.record(facts)

    def record(self, facts: dict[str, Any]) -> None:
        """Write the settings into config.json, with these further facts."""
        run = self.run
        if run.trainer.world.is_root:
            _, stored = read_manifest(run.folder)
            write_manifest(run.folder, run.plan.config, stored | facts)
        run.trainer.world.wait()

    def train(
        self,
        turn: Turn,
        listener: Listener | None,
        every: Every = "epoch",
        *,
        is_held: bool = False,
    ) -> bool:
        """Return whether the budget was used up. `is_held` says that the caller keeps the job."""
        run = self.run
        must_stop = partial(turn.must_stop, run.plan.config.max_minutes)
        with console_for(run, is_held=is_held) as console:
            if not self._has_shown_summary:
                console.show_summary()
            self._has_shown_summary = True
            return run.train(console, must_stop, listener, every)

    def close(self) -> None:
        try:
            self._parts.close()
        finally:
            self.holder.close()

    def _enter(self, turn: Turn, config: Config) -> None:
        turn.held.enter_context(held_by(self.holder))
        turn.held.enter_context(compute_settings(config.threads))

    def _pause(self) -> None:
        self._wall_time = self.run.trainer.counters.wall_time

    def _extend(self, config: Config) -> None:
        run = self.run
        budget = {name: getattr(config, name) for name in BUDGETS.values()}
        task = run.plan.task.cut_to(config.train_horizon)
        with agree_on(InputError, run.trainer.world):
            check_memory(replace(run.plan.settings, **budget), task, run.trainer.world)
        run.set_budget(config)

    def _reopen(self, config: Config, turn: Turn) -> None:
        """Resume from the checkpoint, under the lock that this turn has."""
        config = replace(config, run_dir=str(self.run.folder), resume_if_exists=True)
        self._replace_run(lambda parts: open_run(config, turn.world, parts, is_locked=True))

    def _replace_run(self, open_next: Callable[[ExitStack], Run]) -> None:
        """The old run is closed only once the next is whole."""
        with ExitStack() as parts:
            run = open_next(parts)
            old_parts = self._parts
            self._parts = parts.pop_all()
        self.run = run
        self._has_shown_summary = self._has_unchecked_task = False
        old_parts.close()
