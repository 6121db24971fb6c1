"""A new stage: the run goes on in its folder, with other settings or on another task."""

import hashlib
import json
from collections.abc import Mapping
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from typing import Any

from her.base.errors import InputError
from her.base.imports import target_of
from her.config.fields import flag_name
from her.config.settings import (
    BUDGETS,
    CODE_SETTINGS,
    TASK_SETTINGS,
    Config,
    experiment_of,
    identity_of,
    overlay,
    references_in,
)
from her.envs.building.make import is_live
from her.job.experience import (
    Kept,
    keep_steps,
    require_same_spaces,
    start_from,
    steps_in,
    steps_stored_by,
)
from her.job.planning import Plan, changed_plan, make_plan
from her.job.run import Run
from her.job.startup import agreed_plan, first_facts, keep_demos, new_trainer, warm_up
from her.job.task_facts import declared_task
from her.plugins.built_in.listing import specs_for
from her.plugins.loading import algorithm_spec
from her.store.checkpoint import drop_checkpoint, load_checkpoint, read_part
from her.store.folder import DEMOS
from her.store.manifest import read_manifest, write_manifest
from her.store.sources import sources_in
from her.store.stages import archive_stage
from her.training.cycle import Trainer
from mpi_utils.guard import agree_on

# These give the networks their shapes and their inputs, and the workers their streams.
_FIXED = (
    *("hidden_sizes", "layer_norm", "metric_features", "history", "memory", "image_axes"),
    *("actor_keys", "critic_keys", "goal_offset", "offset_only", "relative_inputs"),
    *("clip_range", "clip_obs", "std_floor", "measure_units", "num_workers", "seed", "init_from"),
)
# With these, the checkpoint no longer fits as a whole, so its episodes are stored again.
_REBUILDING = (
    *("dataset", "goal_entries", "demos", "plugins", "plugin_kwargs", "algorithm"),
    *("algorithm_kwargs", "buffer_size", "train_horizon", "num_envs", "reward_unit"),
)
_EARLIER_STAGES = "the earlier stages"


class Change:
    """Some settings, compared with those of a run. It is alike on every rank."""

    def __init__(self, run: Run, settings: Mapping[str, Any]) -> None:
        """`keep_buffer` is the user's word on the buffer, and is not inherited."""
        self.run = run
        self.earlier = run.plan.config
        self.facts = read_manifest(run.folder)[1]
        self.requested = self.facts.get("requested", {})
        self.given = _with_task_options(self.earlier, settings)
        self.word_on_buffer = self.given.pop("keep_buffer", None)
        as_asked = vars(self.earlier) | self.requested | {"num_workers": self.earlier.num_workers}
        asked_before = Config(**as_asked)
        self.asked = Config(**overlay(as_asked, self.given))
        self.names = [
            name
            for name in self.given
            if _differs(name, self.asked, self.earlier) and _differs(name, self.asked, asked_before)
        ]

    @property
    def is_a_stage(self) -> bool:
        return bool(experiment_of(dict.fromkeys(self.names))) or self.word_on_buffer is False

    @property
    def stage(self) -> int:
        """The stage that the run is in afterwards. One that has learnt nothing begins again."""
        counters = self.run.trainer.counters
        return counters.stage + bool(self.is_a_stage and counters.updates)

    @property
    def has_new_task(self) -> bool:
        return bool({*self.names} & {*TASK_SETTINGS})

    @property
    def keeps_buffer(self) -> bool:
        """Another task may have other physics. Logs that came with none are of the first."""
        if self.word_on_buffer is not None:
            return bool(self.word_on_buffer)
        return not self.has_new_task or self.run.policy.is_from_a_log

    def of_settled_values(self) -> Config:
        """The run's settled values with the changes, so that no other value moves."""
        changes = {name: getattr(self.asked, name) for name in self.names}
        if "relative_action_l2" in changes and "action_l2" in self.requested:
            changes.setdefault("action_l2", "auto")  # The paper's tasks store it as that.
        budget = {name: getattr(self.asked, name) for name in BUDGETS.values()}
        return replace(self.earlier, **changes | budget)


def _with_task_options(earlier: Config, settings: Mapping[str, Any]) -> dict[str, Any]:
    """A task's options are merged with its earlier ones. Another task has none of those."""
    given = dict(settings)
    name = Config(env_name=given.get("env_name", earlier.env_name)).env_name
    is_new_object = is_live(name) and target_of(name) is not target_of(earlier.env_name)
    if is_new_object or name != earlier.env_name:
        return {"env_kwargs": {}, "test_env_kwargs": {}} | given
    if isinstance(given.get("env_kwargs"), Mapping):
        given["env_kwargs"] = earlier.env_kwargs | dict(given["env_kwargs"])
    return given


def _differs(name: str, config: Config, other: Config) -> bool:
    if name not in CODE_SETTINGS:
        return bool(getattr(config, name) != getattr(other, name))
    if identity_of({name: getattr(config, name)}) != identity_of({name: getattr(other, name)}):
        return True
    pairs = zip(references_in(config, name), references_in(other, name), strict=True)
    return any(_are_two_objects(*pair) for pair in pairs)


def _are_two_objects(reference: str, other: str) -> bool:
    if target_of(reference) is None or target_of(other) is None:
        return reference != other
    return target_of(reference) is not target_of(other)


def reopen_untrained(change: Change, cleanup: ExitStack, more_facts: dict[str, Any]) -> Run:
    """A run that has learnt nothing has no stage to keep, so it begins again. Collective."""
    old = change.run
    world = old.trainer.world
    asked = change.asked
    if change.word_on_buffer is not None and asked.init_from:
        asked = replace(asked, keep_buffer=change.word_on_buffer)
    plan = agreed_plan(
        lambda is_native: make_plan(asked, None, world.size, bf16_is_native=is_native), asked, world
    )
    trainer = new_trainer(plan, world, cleanup, None)
    run = cleanup.enter_context(closing(Run(plan, trainer, old.folder, warm_up(trainer, plan))))
    if world.is_root:
        drop_checkpoint(run.folder)
        write_manifest(run.folder, plan.config, first_facts(plan, trainer) | more_facts)
    keep_demos(run)
    run.save()
    return run


def open_stage(change: Change, cleanup: ExitStack, more_facts: dict[str, Any]) -> Run:
    """The next stage, saved. If it is refused, the run and its folder are as before. Collective."""
    old = change.run
    world = old.trainer.world
    with agree_on(InputError, world):
        _refuse_fixed_settings(change)
    if old.trainer.counters.cycle:
        old.close_epoch()
    old.save()  # The stage starts from the checkpoint, and a user's wrapper may have changed.

    plan = agreed_plan(partial(_plan_for, change), change.asked, world)
    is_whole = _keeps_the_checkpoint(change, plan)
    has_its_dataset = change.keeps_buffer and "dataset" not in change.names  # in its buffers
    trainer = new_trainer(plan, world, cleanup, old.folder if has_its_dataset else None)
    trainer.counters.load_state_dict(old.trainer.counters.state_dict())
    trainer.counters.begin_stage(old.trainer.settings, has_new_task=change.has_new_task)
    rates = dict(trainer.replica.learner.optimizer.rates)
    kept = _load_whole(trainer, change) if is_whole else _take_over(trainer, change, plan)

    run = cleanup.enter_context(closing(Run(plan, trainer, old.folder, kept)))
    run.log = old.log
    if world.is_root:
        facts = first_facts(plan, trainer)
        facts["effective_learning_rates"] = rates
        facts["sources"][_EARLIER_STAGES] = {"settings": _digest_of_stage(change)}
        # Steps that are left behind may have been dear, so their stage keeps its checkpoint.
        number = old.trainer.counters.stage
        facts |= archive_stage(run.folder, number, with_checkpoint=kept.left > 0)
        write_manifest(run.folder, plan.config, facts | {"kept": kept._asdict(), **more_facts})
    keep_demos(run)
    run.save()
    return run


def _refuse_fixed_settings(change: Change) -> None:
    fixed = [name for name in change.names if name in _FIXED]
    if fixed:
        raise InputError(
            f"{flag_name(fixed[0])} stays {getattr(change.earlier, fixed[0])} in every stage of a "
            "run, since its networks and its workers go on. For another value, make a new agent."
        )


def _plan_for(change: Change, bf16_is_native: bool) -> Plan:
    if _may_keep_the_checkpoint(change):
        asked = replace(change.of_settled_values(), keep_buffer=True)
        plan = changed_plan(change.run.plan, asked, change.names, bf16_is_native)
        if _keeps_the_checkpoint(change, plan):
            unchanged = change.requested.keys() - {*change.names}
            requested = {name: change.requested[name] for name in unchanged} | plan.requested
            return replace(plan, requested=requested)

    folder = change.run.folder
    names = {"init_from": change.earlier.init_from}
    asked = replace(change.asked, init_from=str(folder), keep_buffer=change.keeps_buffer)
    if asked.demos and "demos" not in change.names:  # The original may be gone.
        names["demos"] = asked.demos
        asked = replace(asked, demos=str(folder / DEMOS))
    if change.has_new_task:
        _refuse_other_spaces(change, asked)
    plan = make_plan(asked, None, change.run.trainer.world.size, bf16_is_native=bf16_is_native)
    if plan.has_kept_logs:
        names["demos"] = change.earlier.demos or change.earlier.dataset
    stored = replace(plan.config, **names)  # type: ignore[arg-type]
    return replace(plan, settings=replace(plan.settings, stored=stored, **names))  # type: ignore[arg-type]


def _refuse_other_spaces(change: Change, asked: Config) -> None:
    task = declared_task(asked)
    folder = change.run.folder
    otherwise = "The run stays as it was. A new agent may try its policy, with --init-from."
    require_same_spaces(folder, task.layout, task.name, otherwise)


def _may_keep_the_checkpoint(change: Change) -> bool:
    reshapes_the_critic = algorithm_spec(change.earlier).kind.needs_action_sequences
    rebuilding = {*_REBUILDING, *(["n_step"] if reshapes_the_critic else [])}
    return change.keeps_buffer and not (change.has_new_task or rebuilding & {*change.names})


def _keeps_the_checkpoint(change: Change, plan: Plan) -> bool:
    """An addition that is switched on must see the stored episodes."""
    before, now = ([*map(str, specs_for(each))] for each in (change.earlier, plan.config))
    return _may_keep_the_checkpoint(change) and before == now


def _load_whole(trainer: Trainer, change: Change) -> Kept:
    """Everything goes on as it was, but for the rates and the noise that the user has changed."""
    folder = change.run.folder
    replica = trainer.replica
    rates = dict(replica.learner.optimizer.rates)
    noise = dict(vars(replica.noise))
    with agree_on(InputError, trainer.world):
        replica.load_state_dict(read_part(folder, "shared")["replica"])
        load_checkpoint(folder, {f"worker-{worker.index}": worker for worker in trainer.workers})
    if {"lr_actor", "lr_critic", "lr_scaling"} & {*change.names}:
        replica.learner.optimizer.rates.update(rates)
    vars(replica.noise).update({name: noise[name] for name in noise.keys() & {*change.names}})
    return Kept(steps_stored_by(trainer), 0, 0)


def _take_over(trainer: Trainer, change: Change, plan: Plan) -> Kept:
    folder = change.run.folder
    is_same_task = not change.has_new_task
    earlier = change.run.trainer
    if is_same_task:
        trainer.replica.run.endings.merge(earlier.replica.run.endings.as_row())
    if change.keeps_buffer:
        kept = keep_steps(trainer, folder, has_logs=plan.has_kept_logs, is_same_task=is_same_task)
    else:
        kept = Kept(0, 0, steps_in(folder))
    start_from(trainer, folder, with_optimizer=True)
    if is_same_task and not earlier.settings.dataset:
        trainer.replica.normalizer.load_state_dict(earlier.replica.normalizer.state_dict())
    # Otherwise each stage would begin with the episodes of the first.
    for worker, before in zip(trainer.workers, earlier.workers, strict=True):
        worker.take_streams_of(before)
    return kept


def _digest_of_stage(change: Change) -> str:
    """With it, a plot tells runs apart that have come to one stage by different ways."""
    earlier = identity_of(vars(change.earlier)) | {"seed": None}
    budget = [getattr(change.earlier, name) for name in BUDGETS.values()]
    before = sources_in(change.facts).get(_EARLIER_STAGES)
    text = json.dumps([earlier, budget, before], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:16]
