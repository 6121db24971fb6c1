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

MOST_RUNS = 20_000
MOST_PANELS = 100
_BUDGET_COLUMNS = {"steps": "env_steps", "updates": "updates"}
_OF_EACH_RUN = ("seed", "run_dir", "save_dir", "resume_if_exists", "max_minutes", "accept_edits")
_Pair = Annotated[list[str], Field(min_length=2, max_length=2)]
_Values = Annotated[list[Any], Field(min_length=1)]


class _StudyFile(BaseModel, strict=True, extra="forbid"):
    # The seeds and the level may differ between conditions, so `_Merged` checks them.
    seeds: Any = None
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
        file = _checked_file(_by_name(table))
        conditions = tuple(_conditions(file))
        _check_conditions(conditions)
        if file.compare is None:
            comparisons = _against_first_of_panel(conditions)
        else:
            comparisons = _listed_comparisons(file.compare, conditions)
        budgets = [Budget(_BUDGET_COLUMNS[unit], amount) for unit, amount in file.budget.items()]
        # Runs with the same updates may have few steps in common, or none.
        is_by_updates = file.measure == "area" and "updates" in file.budget
        line_names = dict.fromkeys(condition.line for condition in conditions)
        return Study(
            name=path.stem,
            conditions=conditions,
            comparisons=tuple(dict.fromkeys(comparisons)),
            measure="area_by_updates" if is_by_updates else file.measure,
            margin=file.margin,
            budget=budgets[0] if budgets else None,
            is_paired=file.paired,
            is_corrected=file.correction == "holm",
            style=Style.of(_by_name(file.figure), line_names),
        )


def _checked_file(table: Table) -> _StudyFile:
    # `seed` is a slip for `seeds`, which the validation below suggests.
    settings = {*FIELDS, "preset", "ranks"} - {"seed"}
    misplaced = table.keys() & settings
    if misplaced:
        raise InputError(f"a study has no key {min(misplaced)!r}. Put it under [base].")
    file = validated(_StudyFile, table, "a study")
    if file.paired and file.measure in ("solved", "time"):
        raise InputError(f"the measure {file.measure} is compared unpaired. Drop `paired`.")
    return file


def _check_conditions(conditions: tuple[Condition, ...]) -> None:
    names = [condition.name for condition in conditions]
    _require_distinct(names, "two conditions are named {!r}.")
    n_runs = sum(len(condition.seeds) for condition in conditions)
    _require_at_most(n_runs, MOST_RUNS, "runs")
    panels = {condition.panel for condition in conditions}
    _require_at_most(len(panels), MOST_PANELS, "panels")


def _conditions(file: _StudyFile) -> Iterator[Condition]:
    """Each named condition, on each of its tasks, at each point of the grid."""
    base = {"seeds": file.seeds, "level": file.level} | _settings(file.base, "[base]")
    grid = _settings(file.grid, "[grid]")
    on_tasks = list(_on_tasks(file))
    n_points = math.prod(len(values) for values in grid.values())
    _require_at_most(len(on_tasks) * n_points, MOST_RUNS, "conditions")
    panel_settings = list(by_field_name(dict.fromkeys(file.panels)))

    for label, task, changes in on_tasks:
        for values in itertools.product(*grid.values()):
            point = dict(zip(grid, values, strict=True))
            name = _name([label, task], point)
            try:
                merged = _merge(base, changes, point)
                config = _config(merged, file)
            except InputError as error:
                raise InputError(f"the condition {name!r}: {error}") from error
            task_name = task or current_id(config.env_name)
            panel_values = {setting: getattr(config, setting) for setting in panel_settings}
            assignments = [assignment(setting, value) for setting, value in point.items()]
            yield Condition(
                name=name,
                config=config,
                ranks=merged.ranks,
                seeds=tuple(merged.seeds),
                task=task_name,
                level=merged.level,
                method=_name([label], point, without=["env_name"]),
                panel=_name([task_name], panel_values),
                line=_name([label], point, without=["env_name", *panel_settings]),
                parts=(label, *assignments),
            )


def _on_tasks(file: _StudyFile) -> Iterator[tuple[str, str, Table]]:
    """The names of a condition and a task, and what the two change in the base."""
    tasks = {}
    for name, table in file.tasks.items():
        tasks[name] = _settings(table, f"[tasks.{name}]", "level")
    conditions = file.conditions or {"": {}}
    for label, table in conditions.items():
        changes = _settings(table, f"[conditions.{label}]", "tasks")
        if not tasks and "tasks" not in changes:
            yield label, "", changes
            continue
        chosen = changes.pop("tasks", list(tasks))
        if not isinstance(chosen, list) or not chosen:
            raise InputError(f"the condition {label!r}: tasks lists names from [tasks].")
        for task in chosen:
            _require_known(task, tasks, "task")
            yield label, task, overlay(tasks[task], changes)


def _merge(base: Table, changes: Table, point: Table) -> _Merged:
    """Lay a condition's changes and a point of the grid over the base."""
    set_twice = changes.keys() & point.keys()
    if set_twice:
        raise InputError(f"it and the grid both set {min(set_twice)}.")
    table = overlay(overlay(base, changes), point)
    merged = validated(_Merged, table, "it")
    _require_distinct(merged.seeds, "list different seeds. It has {} twice.")
    return merged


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
    _require_reaching_budget(config, file)
    return config


def _require_reaching_budget(config: Config, file: _StudyFile) -> None:
    """Refuse a run that ends before the study's budget, where its length is known already."""
    lengths = {"steps": config.total_steps}
    if config.total_updates:
        lengths["updates"] = config.total_updates
    elif not config.total_steps and config.n_batches != "auto":
        lengths["updates"] = config.n_epochs * config.n_cycles * config.n_batches
    for unit, amount in file.budget.items():
        length = lengths.get(unit)
        if length and length < amount:
            raise InputError(f"it ends at {length:,} {unit}, before the budget.")


def _against_first_of_panel(conditions: tuple[Condition, ...]) -> list[tuple[str, str]]:
    """The comparisons of a file that lists none."""
    baselines: dict[str, str] = {}
    comparisons = []
    for condition in conditions:
        baseline = baselines.setdefault(condition.panel, condition.name)
        if condition.name != baseline:
            comparisons.append((condition.name, baseline))
    return comparisons


def _listed_comparisons(
    pairs: list[list[str]], conditions: tuple[Condition, ...]
) -> list[tuple[str, str]]:
    """The file's pairs. A name without a task stands for its condition on every task."""
    by_name_and_task: dict[str, dict[str, str]] = {}
    for condition in conditions:
        for name in (condition.name, condition.method):
            by_task = by_name_and_task.setdefault(name, {})
            by_task[condition.task] = condition.name

    comparisons = []
    for first, second in pairs:
        _require_known(first, by_name_and_task, "condition")
        _require_known(second, by_name_and_task, "condition")
        firsts = by_name_and_task[first]
        seconds = by_name_and_task[second]
        common_tasks = [task for task in firsts if task in seconds]
        if not common_tasks:
            raise InputError(f"{first!r} and {second!r} have no task in common to compare on.")
        for task in common_tasks:
            comparisons.append((firsts[task], seconds[task]))
    return comparisons


def _settings(table: Table, where: str, *allowed_keys: str) -> Table:
    """A table of settings by their field names. Of the study's keys, it may have `seeds` too."""
    table = _by_name(table)
    for name in table:
        if name in _StudyFile.model_fields and name not in ("seeds", *allowed_keys):
            raise InputError(f"{where}: Put {name} above the first table.")
        if name in _OF_EACH_RUN:
            raise InputError(f"{where} sets {name}, which the study sets for each run.")
    budgets = [name for name in BUDGETS.values() if name in table]
    if len(budgets) > 1:
        raise InputError(f"{where} sets {' and '.join(budgets)}. Give one.")
    return table


def _by_name(table: Table) -> Table:
    _require_distinct(map(field_name, table), "{} is set twice.")
    return {field_name(key): value for key, value in table.items()}


def _name(labels: list[str], values: Table, without: Collection[str] = ()) -> str:
    kept = (assignment(name, value) for name, value in values.items() if name not in without)
    return joined(*labels, *kept) or "base"


def _require_known(name: object, known: Collection[str], kind: str) -> None:
    if not isinstance(name, str) or name not in known:
        raise InputError(f"there is no {kind} {name!r}.{did_you_mean(str(name), known)}")


def _require_distinct(items: Iterable[object], message: str) -> None:
    for item, count in Counter(items).items():
        if count > 1:
            raise InputError(message.format(item))


def _require_at_most(count: int, most: int, what: str) -> None:
    if count > most:
        raise InputError(f"it has {count:,} {what}, and the limit of a study is {most:,}.")
