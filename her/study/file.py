"""Reads a study file. The manual describes its keys."""

import itertools
import math
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, NonNegativeInt, PositiveInt

from her.analysis.labels import assignment, joined
from her.analysis.options import validated
from her.analysis.style import Style
from her.base.errors import InputError, did_you_mean
from her.base.ids import current_id
from her.config.file import toml_table
from her.config.settings import BUDGETS, FIELDS, Config, by_field_name, field_name, overlay
from her.study.plan import Budget, Condition, Study

Table = dict[str, Any]

MOST_RUNS, MOST_PANELS = 20_000, 100
_BUDGET_COLUMNS = {"steps": "env_steps", "updates": "updates"}
_OF_EACH_RUN = ("seed", "run_dir", "save_dir", "resume_if_exists", "max_minutes", "accept_edits")
_Pair = Annotated[list[str], Field(min_length=2, max_length=2)]
_Values = Annotated[list[Any], Field(min_length=1)]


class _StudyFile(BaseModel, strict=True, extra="forbid"):
    seeds: Any = None  # these two may differ between conditions, and are checked for each
    level: Any = 0.9
    base: Table = Field({}, description="a table of settings")
    conditions: dict[str, Table] = Field({}, description="a table for each condition")
    tasks: dict[str, Table] = Field({}, description="a table for each task")
    grid: dict[str, _Values] = Field({}, description="a list of values for each setting")
    compare: list[_Pair] | None = Field(None, description='pairs, as in [["mean", "sum"]]')
    panels: list[str] = Field([], description='a list of settings, as in ["num_workers"]')
    measure: Literal["area", "final", "solved", "time"] = Field(
        "area", description="area, final, solved or time"
    )
    budget: dict[Literal["steps", "updates"], PositiveInt] = Field(
        {}, max_length=1, description="{ steps = N } or { updates = N }"
    )
    paired: bool = Field(False, description="true or false")
    correction: Literal["holm", "none"] = Field("holm", description="holm or none")
    margin: float = Field(0.05, ge=0, le=1, description="a number from 0 to 1")
    figure: Table = Field({}, description="a table of options")


class _Merged(BaseModel, strict=True, extra="allow"):
    """All that the file says of one condition. Its other keys are settings."""

    seeds: list[NonNegativeInt] = Field(min_length=1, description="a list, as in seeds = [1, 2, 3]")
    level: float = Field(ge=0, le=1, description="a number from 0 to 1")
    ranks: PositiveInt = Field(1, description="a whole number from 1 up")
    preset: str = Field("reference", description="the name of a preset")


def read_study(path: Path) -> Study:
    with toml_table(path) as table:
        if settings := (table := _by_name(table)).keys() & {*FIELDS, "preset", "ranks"} - {"seed"}:
            raise InputError(f"a study has no key {min(settings)!r}. Put it under [base].")
        file = validated(_StudyFile, table, "a study")
        if file.paired and file.measure in ("solved", "time"):
            raise InputError(f"the measure {file.measure} is compared unpaired. Drop `paired`.")
        conditions = tuple(_conditions(file))
        _require_distinct((one.name for one in conditions), "two conditions are named {!r}.")
        _require_at_most(sum(len(one.seeds) for one in conditions), MOST_RUNS, "runs")
        _require_at_most(len({one.panel for one in conditions}), MOST_PANELS, "panels")
        budgets = [Budget(_BUDGET_COLUMNS[unit], amount) for unit, amount in file.budget.items()]
        # Runs with the same updates may have few steps in common, or none.
        is_by_updates = file.measure == "area" and "updates" in file.budget
        return Study(
            name=path.stem,
            conditions=conditions,
            comparisons=tuple(dict.fromkeys(_comparisons(file.compare, conditions))),
            measure="area_by_updates" if is_by_updates else file.measure,
            margin=file.margin,
            budget=budgets[0] if budgets else None,
            is_paired=file.paired,
            is_corrected=file.correction == "holm",
            style=Style.of(_by_name(file.figure), dict.fromkeys(one.line for one in conditions)),
        )


def _conditions(file: _StudyFile) -> Iterator[Condition]:
    """Each named condition, on each of its tasks, at each point of the grid."""
    base = {"seeds": file.seeds, "level": file.level} | _settings(file.base, "[base]")
    grid, named = _settings(file.grid, "[grid]"), list(_on_tasks(file))
    _require_at_most(len(named) * math.prod(map(len, grid.values())), MOST_RUNS, "conditions")
    panels = list(by_field_name(dict.fromkeys(file.panels)))
    for (label, task, changes), *values in itertools.product(named, *grid.values()):
        point = dict(zip(grid, values, strict=True))
        name = _name([label, task], point)
        try:
            if both := changes.keys() & grid.keys():
                raise InputError(f"it and the grid both set {min(both)}.")
            merged = validated(_Merged, overlay(overlay(base, changes), point), "it")
            _require_distinct(merged.seeds, "list different seeds. It has {} twice.")
            config = _config(merged, file)
        except InputError as error:
            raise InputError(f"the condition {name!r}: {error}") from error
        shown = task or current_id(config.env_name)
        yield Condition(
            name=name,
            config=config,
            ranks=merged.ranks,
            seeds=tuple(merged.seeds),
            task=shown,
            level=merged.level,
            method=_name([label], point, without=["env_name"]),
            panel=_name([shown], {setting: getattr(config, setting) for setting in panels}),
            line=_name([label], point, without=["env_name", *panels]),
            parts=(label, *itertools.starmap(assignment, point.items())),
        )


def _on_tasks(file: _StudyFile) -> Iterator[tuple[str, str, Table]]:
    """The names of a condition and a task, and what the two change in the base."""
    tasks = {name: _settings(one, f"[tasks.{name}]", "level") for name, one in file.tasks.items()}
    for label, table in (file.conditions or {"": {}}).items():
        changes = _settings(table, f"[conditions.{label}]", "tasks")
        if not tasks and "tasks" not in changes:
            yield label, "", changes
        elif not isinstance(chosen := changes.pop("tasks", [*tasks]), list) or not chosen:
            raise InputError(f"the condition {label!r}: tasks lists names from [tasks].")
        else:
            yield from ((label, x, overlay(tasks[_one_of(tasks, x)], changes)) for x in chosen)


def _config(merged: _Merged, file: _StudyFile) -> Config:
    settings = merged.model_extra or {}
    config = Config.from_preset(merged.preset, **settings)
    if config.num_workers is None:
        config = Config.from_preset(merged.preset, **settings, num_workers=merged.ranks)
    elif merged.ranks > config.num_workers:
        raise InputError(f"ranks is from 1 to its {config.num_workers} worker(s).")
    if config.dataset and "updates" not in file.budget:
        raise InputError("it takes no steps, so the study needs budget = { updates = N }.")
    if not config.n_test_rollouts:
        raise InputError("--n-test-rollouts must be at least 1: a study compares evaluations.")
    lengths = {"steps": config.total_steps}
    if config.total_updates:
        lengths["updates"] = config.total_updates
    elif not config.total_steps and config.n_batches != "auto":
        lengths["updates"] = config.n_epochs * config.n_cycles * config.n_batches
    for unit, amount in file.budget.items():
        if (lengths.get(unit) or amount) < amount:
            raise InputError(f"it ends at {lengths[unit]:,} {unit}, before the budget.")
    return config


def _comparisons(
    pairs: list[list[str]] | None, conditions: tuple[Condition, ...]
) -> Iterator[tuple[str, str]]:
    """Yield the file's comparisons, or else each condition against the first of its panel."""
    if pairs is None:
        firsts = {one.panel: one.name for one in reversed(conditions)}
        yield from ((c.name, firsts[c.panel]) for c in conditions if c.name != firsts[c.panel])
    by_name: dict[str, dict[str, str]] = {}  # then by task
    for one in conditions:
        for name in (one.name, one.method):
            by_name.setdefault(name, {})[one.task] = one.name
    for pair in pairs or ():
        firsts, seconds = (by_name[_one_of(by_name, name, "condition")] for name in pair)
        if not firsts.keys() & seconds.keys():
            raise InputError(f"{pair[0]!r} and {pair[1]!r} have no task in common to compare on.")
        yield from ((firsts[task], seconds[task]) for task in firsts if task in seconds)


def _settings(table: Table, where: str, *own_keys: str) -> Table:
    for name in (table := _by_name(table)):
        if name in _StudyFile.model_fields and name not in ("seeds", *own_keys):
            raise InputError(f"{where}: Put {name} above the first table.")
        if name in _OF_EACH_RUN:
            raise InputError(f"{where} sets {name}, which the study sets for each run.")
    if len(budgets := [name for name in BUDGETS.values() if name in table]) > 1:
        raise InputError(f"{where} sets {' and '.join(budgets)}. Give one.")
    return table


def _by_name(table: Table) -> Table:
    _require_distinct(map(field_name, table), "{} is set twice.")
    return {field_name(key): value for key, value in table.items()}


def _name(labels: list[str], values: Table, without: Collection[str] = ()) -> str:
    kept = (assignment(name, value) for name, value in values.items() if name not in without)
    return joined(*labels, *kept) or "base"


def _one_of(known: Collection[str], name: object, kind: str = "task") -> str:
    if not isinstance(name, str) or name not in known:
        raise InputError(f"there is no {kind} {name!r}.{did_you_mean(str(name), known)}")
    return name


def _require_distinct(items: Iterable[object], message: str) -> None:
    if doubled := [item for item, count in Counter(items).items() if count > 1]:
        raise InputError(message.format(doubled[0]))


def _require_at_most(count: int, most: int, what: str) -> None:
    if count > most:
        raise InputError(f"it has {count:,} {what}, and the limit of a study is {most:,}.")
