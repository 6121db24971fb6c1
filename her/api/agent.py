"""An agent that a program holds: it trains, is looked at, is changed, and trains on."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from her.agent.policy import Policy
from her.api.evaluation import EPISODES, request_for, table_of
from her.api.script import Call, Script, digest_of, stored_calls
from her.base.arrays import Array
from her.base.callers import called
from her.base.errors import InputError, notice
from her.base.files import PathLike, user_path
from her.base.ids import NO_TASK
from her.config.settings import (
    BUDGETS,
    CODE_SETTINGS,
    Config,
    budget_of,
    by_field_name,
    experiment_of,
    overlay,
)
from her.envs.building.sharing import held_by
from her.job.job import Job
from her.job.launch import config_to_resume
from her.job.run import Every, Run
from her.job.stages import Change
from her.job.turn import Turn, signals_passed_on, taking_a_turn
from her.replay.buffer import ReplayBuffer
from her.store.folder import holds_run
from her.store.stages import folder_of_stage, undo_an_unsaved_stage
from her.training.trained import load_policy
from mpi_utils.guard import StopSignals, agree_on

if TYPE_CHECKING:
    import pandas as pd

Callback = Callable[["Agent", dict[str, Any]], object]
_PLACES = ("run_dir", "save_dir", "resume_if_exists")
_ON_ITS_OWN_TASK = {"seed", "csv", "record", "waypoints"}  # These options of `evaluate` keep it.


class Agent:
    """A run that stays open between calls. Under mpirun, make the same calls on every rank.

    `env` is a task's name, a class, a function, or an environment that you have built, plain or
    batched. It is None for a `dataset` with no task. The settings go on top of the preset's.
    With `verbose=False`, the agent prints nothing.
    """

    _job: Job | None = None  # It stays shut while a script skips its earlier stages.
    _snapshot: tuple[object, Policy] | None = None  # The policy, and the version that it is of.
    _is_learning = False
    _is_closed = False

    def __init__(
        self, env: Any, preset: str = "tuned", verbose: bool = True, **settings: Any
    ) -> None:
        self._is_quiet = not verbose
        with self._turn() as turn:
            with agree_on(InputError, turn.world):
                given = _by_name(settings | {"env": NO_TASK if env is None else env})
                config = Config.from_preset(preset, **given)
                digest = digest_of(preset, given)
            config = turn.agreed_config(lambda: config, given)
            self._given = given  # The latest value of each setting that the script gave.
            self._first_budget = {name: getattr(config, name) for name in BUDGETS.values()}
            folder = user_path(config.run_dir or "")
            with agree_on(InputError, turn.world):
                is_stored = config.resume_if_exists and holds_run(folder)
                if is_stored and turn.world.is_root:
                    undo_an_unsaved_stage(folder)
            calls = stored_calls(folder) if is_stored else []
            self._script = Script(calls or [Call(digest)], n_repeated=0)
            self._folder = folder
            with agree_on(InputError, turn.world):
                self._script.repeat(digest, folder)
            if not self._script.is_catching_up:
                self._open(turn, config, is_stored)

    @classmethod
    def load(
        cls,
        folder: PathLike,
        env: Any = None,
        verbose: bool = True,
        *,
        allow_import: bool = False,
        **settings: Any,
    ) -> Self:
        """Open a run folder as its last checkpoint left it. `learn()` finishes a stopped run.

        Give `env`, `env_wrappers` and `plugins` again if they were objects that no name leads to.
        """
        agent = object.__new__(cls)
        agent._is_quiet = not verbose
        agent._given = {}
        agent._first_budget = {}
        with agent._turn() as turn:
            with agree_on(InputError, turn.world):
                given = _by_name(settings | {"env": env})
            read = partial(config_to_resume, folder, given, allow_import=allow_import)
            agent._job = Job(turn.agreed_config(read, given), turn)
            agent._folder = agent._job.run.folder
            calls = stored_calls(agent._folder) or [Call("")]
            agent._script = Script(calls, len(calls))
        return agent

    def learn(
        self,
        steps: int | None = None,
        callback: Callback | None = None,
        *,
        every: Every = "cycle",
        **settings: Any,
    ) -> Self:
        """Train for so many further steps, or with a `dataset` for so many updates.

        Without `steps`, it trains to the end of the run's budget. `env` and any other setting begin
        a new stage. That keeps the replay buffer, but on another task only if `keep_buffer=True`.

        `callback(agent, metrics)` is called after `every` "cycle" or "epoch". If it returns True,
        the agent is evaluated and saved, and `learn` returns.
        """
        if self._is_learning:
            raise InputError("A callback cannot call learn. Return True, and call it afterwards.")
        with signals_passed_on() as signals, self._turn(signals) as turn:
            with agree_on(InputError, turn.world):
                _check_call(steps, callback, every, settings)
                given = _by_name(settings)
                digest = digest_of(steps and int(steps), given)
                is_repeated = self._script.is_catching_up
                if is_repeated:
                    self._script.repeat(digest, self._folder)
            self._given |= given
            if is_repeated and (self._script.is_catching_up or self._script.latest.was_cut_short):
                notice(f"Skipping a call of learn that {self._folder} has behind it.")
                return self
            job = self._go_on(turn)
            if not is_repeated:
                self._apply(job, turn, steps, given, digest)
            listener = callback and partial(callback, self)
            self._is_learning = True
            try:
                finished = job.train(turn, listener, every if callback else "epoch", is_held=True)
            finally:
                self._is_learning = False
            if not (finished or turn.world.any(signals.received is not None)):
                self._script.cut_short()
                job.record(self._script.as_facts())
        return self

    def predict(self, observation: Mapping[str, Any]) -> Array:
        """The policy's action for an observation dict, single or batched, with no noise."""
        return self.policy(observation)

    def reset(self, rows: Any = None) -> None:
        """Start an episode for `predict`. Only a policy with a history or a state needs it."""
        self.policy.reset(rows)

    def evaluate(self, episodes: int = EPISODES, **options: Any) -> "pd.DataFrame":
        """A table with a row for each of these fresh episodes. The options are `her.evaluate`'s."""
        with self._calling():
            env = options.pop("env", None)
            request = request_for(self.policy, env, episodes, {"allow_import": True} | options)
            if not self._job:
                return table_of(request)
            run = self._job.run
            task = replace(run.plan.evaluation_task, endings=run.trainer.replica.run.endings)
            is_its_own = env is None and options.keys() <= _ON_ITS_OWN_TASK and task.name != NO_TASK
            with held_by(self._job.holder):
                return table_of(request, task if is_its_own else None)

    @property
    def policy(self) -> Policy:
        """The policy as it is now, like a loaded one. Further training does not change it."""
        if self._script.is_in_an_earlier_stage:
            return self._policy_of_an_earlier_stage()
        run = self._run
        version = run, run.trainer.counters.updates
        if not self._snapshot or self._snapshot[0] != version:
            self._snapshot = version, run.policy.copy()
        return self._snapshot[1]

    @property
    def folder(self) -> Path:
        """The run folder. It has the log, the policy and the checkpoint of the latest `learn`."""
        return self._folder

    @property
    def stage(self) -> int:
        """The number of the present stage, from 1."""
        if self._script.is_catching_up:
            return self._script.latest.stage
        return self._run.trainer.counters.stage

    @property
    def settings(self) -> dict[str, Any]:
        """The values in use, with no "auto"."""
        return self._run.plan.settings.by_name()

    @property
    def buffers(self) -> list[ReplayBuffer]:
        """The replay buffers of this rank's workers, to read."""
        return [worker.buffer for worker in self._run.trainer.workers]

    def close(self) -> None:
        """Free the buffers, and close the environments that the agent has built."""
        if self._job and not self._is_closed:
            self._job.close()
        self._is_closed = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Agent in {self._folder}>"

    @contextmanager
    def _calling(self) -> Iterator[None]:
        if self._is_closed:
            raise InputError(f"This agent is closed. Open {self._folder} with her.Agent.load.")
        with called(is_quiet=self._is_quiet, task_argument="env"):
            yield

    @contextmanager
    def _turn(self, signals: StopSignals | None = None) -> Iterator[Turn]:
        with self._calling(), taking_a_turn(signals or StopSignals()) as turn:
            yield turn

    def _open(self, turn: Turn, config: Config, is_stored: bool) -> None:
        if is_stored:
            self._job = self._stored_job(turn, self._given)
        else:  # The budget comes with `learn`, and the preset's might need too much memory.
            smallest = {"total_updates" if config.dataset else "total_steps": 1}
            self._job = Job(Config(**overlay(vars(config), smallest)), turn)
        self._folder = self._job.run.folder
        self._job.record(self._script.as_facts())

    def _stored_job(self, turn: Turn, settings: dict[str, Any]) -> Job:
        changes = {name: value for name, value in settings.items() if name not in BUDGETS.values()}
        read = partial(config_to_resume, self._folder, changes, allow_import=False)
        return Job(turn.agreed_config(read, changes), turn)

    def _go_on(self, turn: Turn) -> Job:
        if self._job:
            self._job.go_on(turn)
        else:  # The script's calls have been compared, so only its objects are still needed.
            names = self._given.keys() - (experiment_of(self._given).keys() - {*CODE_SETTINGS})
            self._job = self._stored_job(turn, {name: self._given[name] for name in names})
        return self._job

    @property
    def _run(self) -> Run:
        if self._script.is_in_an_earlier_stage:
            raise InputError(f"Of stage {self.stage}, which is over, only the policy is left.")
        with self._calling():
            if self._job:
                return self._job.run
        with self._turn() as turn:
            return self._go_on(turn).run

    def _apply(
        self, job: Job, turn: Turn, steps: int | None, given: dict[str, Any], digest: str
    ) -> None:
        run = job.run
        counters = run.trainer.counters
        changes = dict(given)
        if "env_name" in given:  # With a task to act in, a run leaves its logs for that.
            changes.setdefault("dataset", None)
        if steps:
            is_offline = changes.get("dataset", run.plan.config.dataset)
            changes |= _budget_after(run, "updates" if is_offline else "env_steps", int(steps))
        has_budget = changes.keys() & BUDGETS.values()
        if not (has_budget or counters.updates):
            changes |= self._first_budget
        with agree_on(InputError, turn.world):
            change = Change(run, changes)
            if change.stage > counters.stage and not has_budget:
                raise InputError("A new stage needs its number of steps, as in learn(10_000, ...).")
        script = self._script.followed_by(Call(digest, change.stage))
        job.apply(change, turn, script.as_facts())
        self._script = script

    def _policy_of_an_earlier_stage(self) -> Policy:
        if not self._snapshot or self._snapshot[0] != self.stage:
            names = self._given.keys() & CODE_SETTINGS
            given = Config(**{name: self._given[name] for name in names})
            code = [name for name in (*given.plugins, given.algorithm) if ":" in name]
            policy = load_policy(folder_of_stage(self._folder, self.stage), plugins=code)
            named = replace(policy, env_name=given.env_name, env_wrappers=given.env_wrappers)
            self._snapshot = self.stage, named
        return self._snapshot[1]


def _by_name(settings: dict[str, Any]) -> dict[str, Any]:
    """The settings under their fields' names. A task is `env` here, and None leaves it as it is."""
    others = {name: value for name, value in settings.items() if name != "env"}
    named = by_field_name(others)
    if settings.get("env") is None:
        return named
    if "env_name" in named:
        raise InputError("Give the task once, as env.")
    return named | {"env_name": settings["env"]}


def _check_call(steps: Any, callback: Any, every: str, settings: dict[str, Any]) -> None:
    if "total_timesteps" in settings:
        raise InputError("Give the number of further steps as steps, as in learn(10_000).")
    is_a_count = isinstance(steps, Real) and not isinstance(steps, bool) and float(steps) % 1 == 0
    if not (steps is None or (is_a_count and steps > 0)):
        raise InputError(f"steps takes a whole number from 1 up, not {steps!r}.")
    if steps and settings.keys() & BUDGETS.values():
        raise InputError("steps adds to the run's budget. Give it or a whole budget, not both.")
    if not (callback is None or callable(callback)):
        raise InputError(f"callback takes a function of (agent, metrics), not {callback!r}.")
    if every not in ("cycle", "epoch"):
        raise InputError(f'every takes "cycle" or "epoch", not {every!r}.')
    for name in settings.keys() & _PLACES:
        raise InputError(f"An agent stays in its folder, so give {name} as you make it.")


def _budget_after(run: Run, column: str, more: int) -> dict[str, int]:
    """Budgets add up as they were asked for, unless the last one was not used up."""
    counters = run.trainer.counters
    settings = run.trainer.settings
    so_far = counters.used(column, settings)
    if counters.is_finished(settings) and budget_of(settings)[0] == column:
        so_far = budget_of(settings)[1]
    return {BUDGETS[column]: so_far + more}
