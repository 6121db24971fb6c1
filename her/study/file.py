"""Reads a study file. docs/guides/studies.md describes it."""

import itertools
import math
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, PositiveInt

from her.analysis.labels import assignment
from her.analysis.options import validated
from her.analysis.style import Style
from her.base.errors import InputError, did_you_mean
from her.base.ids import current_id
from her.config.file import toml_table
from her.config.settings import FIELDS, Config, by_field_name, field_name, overlay
from her.study.plan import Budget, Condition, Study

Table = dict[str, Any]

MOST_RUNS, MOST_PANELS = 20_000, 100
_BESIDE_SETTINGS = ("preset", "ranks", "seeds")
_BUDGET_COLUMNS = {"steps": "env_steps", "updates": "updates"}
_SET_FOR_EACH_RUN = (
    "seed",
    "run_dir",
    "save_dir",
    "resume_if_exists",
    "max_minutes",
    "accept_edits",
)
_Pair = Annotated[list[str], Field(min_length=2, max_length=2)]
_Values = Annotated[list[Any], Field(min_length=1)]


class _StudyFile(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")

    seeds: Any = None  # a condition may have its own, so they are checked there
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
    figure: Table = Field({}, description="a table of options")
    margin: float = Field(0.05, ge=0, le=1, description="a number from 0 to 1")
    level: float = Field(0.9, ge=0, le=1, description="a number from 0 to 1")


def read_study(path: Path) -> Study:
    with toml_table(path) as table:
        file = _validated(table)
        levels = {name: _level(task, file.level) for name, task in file.tasks.items()}
        conditions = tuple(_conditions(file))
        if doubled := _doubled([one.name for one in conditions]):
            raise InputError(f"two conditions are named {doubled[0]!r}.")
        if (panels := len({one.panel for one in conditions})) > MOST_PANELS:
            raise InputError(f"its figures would have {panels} panels. The limit is {MOST_PANELS}.")
        if file.paired and file.measure in ("solved", "time"):
            raise InputError(f"the measure {file.measure} is compared unpaired. Drop `paired`.")
        # Runs with the same updates may have few steps in common, or none.
        is_by_updates = file.measure == "area" and "updates" in file.budget
        return Study(
            name=path.stem,
            conditions=conditions,
            comparisons=tuple(dict.fromkeys(_comparisons(file.compare, conditions))),
            measure="area_by_updates" if is_by_updates else file.measure,
            margin=file.margin,
            levels={one.task: levels.get(one.task, file.level) for one in conditions},
            budget=_budget(file, conditions),
            is_paired=file.paired,
            is_corrected=file.correction == "holm",
            style=Style.of(
                {field_name(key): value for key, value in file.figure.items()},
                dict.fromkeys(one.line for one in conditions),
            ),
        )


def _level(task: Table, default: float) -> float:
    """Takes it out of the task's table, where all else is a setting."""
    own = {key: task.pop(key) for key in list(task) if field_name(key) == "level"}
    return _validated(own).level if own else default


def _budget(file: _StudyFile, conditions: tuple[Condition, ...]) -> Budget | None:
    if not file.budget:
        return None
    ((unit, amount),) = file.budget.items()
    for condition in conditions:
        config = condition.config
        is_known = not config.total_steps and config.n_batches != "auto"
        updates = config.n_epochs * config.n_cycles * int(config.n_batches) if is_known else None
        if (length := config.total_steps if unit == "steps" else updates) and length < amount:
            raise InputError(f"{condition.name!r} ends at {length:,} {unit}, before the budget.")
    return Budget(_BUDGET_COLUMNS[unit], amount)


def _validated(table: Table) -> _StudyFile:
    if doubled := _doubled([field_name(key) for key in table]):
        raise InputError(f"{doubled[0]} is set twice.")
    table = {field_name(key): value for key, value in table.items()}
    if settings := [
        name for name in table if name in (*FIELDS, "preset", "ranks") and name != "seed"
    ]:
        raise InputError(f"a study has no key {settings[0]!r}. Put it under [base].")
    return validated(_StudyFile, table, "a study")


def _conditions(file: _StudyFile) -> Iterator[Condition]:
    """Each named condition, on each of its tasks, at each point of the grid."""
    base, grid = _settings(file.base, "[base]"), _settings(file.grid, "[grid]")
    base.setdefault("seeds", file.seeds)
    panels = list(by_field_name(dict.fromkeys(file.panels)))
    named = list(_on_tasks(file))
    n_runs = sum(_n_runs(changes.get("seeds", base["seeds"]), grid) for *_, changes in named)
    if n_runs > MOST_RUNS:
        raise InputError(f"it has {n_runs:,} runs, and the limit of a study is {MOST_RUNS:,}.")
    for label, task, changes in named:
        if both := sorted(changes.keys() & grid.keys()):
            raise InputError(
                f"the condition {_name([label, task])!r} and the grid both set {both[0]}."
            )
        for values in itertools.product(*grid.values()):
            point = dict(zip(grid, values, strict=True))
            name, settings = _name([label, task], point), overlay(overlay(base, changes), point)
            try:
                seeds = _seeds(settings.pop("seeds"))
                config, ranks = _config_and_ranks(settings)
            except InputError as error:
                raise InputError(f"the condition {name!r}: {error}") from error
            shown = task or current_id(config.env_name)
            yield Condition(
                name=name,
                config=config,
                ranks=ranks,
                task=shown,
                method=_name([label], point, without=["env_name"]),
                panel=_name([shown], {setting: getattr(config, setting) for setting in panels}),
                line=_name([label], point, without=["env_name", *panels]),
                seeds=seeds,
            )


def _on_tasks(file: _StudyFile) -> Iterator[tuple[str, str, Table]]:
    """The names of a condition and a task, and what the two change in the base."""
    tasks = {name: _settings(one, f"the task {name!r}") for name, one in file.tasks.items()}
    for label, table in (file.conditions or {"": {}}).items():
        own = [table.pop(key) for key in list(table) if field_name(key) == "tasks"]
        changes, chosen = _settings(table, f"the condition {label!r}"), own[0] if own else [*tasks]
        if not isinstance(chosen, list) or (own and not chosen):
            raise InputError(f"the condition {label!r}: tasks lists names from [tasks].")
        for name in chosen:
            if not isinstance(name, str) or name not in tasks:
                raise InputError(f"[tasks] has no {name!r}.{did_you_mean(str(name), tasks)}")
            yield label, name, overlay(tasks[name], changes)
        if not tasks:
            yield label, "", changes


def _name(labels: list[str], values: Table | None = None, without: Collection[str] = ()) -> str:
    kept = [assignment(*one) for one in (values or {}).items() if one[0] not in without]
    return ", ".join(filter(None, [*labels, *kept])) or "base"


def _n_runs(seeds: Any, grid: Table) -> int:
    n_seeds = sum(len(one) if isinstance(one, list) else 1 for one in grid.get("seeds", [seeds]))
    return n_seeds * math.prod(len(values) for name, values in grid.items() if name != "seeds")


def _config_and_ranks(settings: Table) -> tuple[Config, int]:
    preset, ranks = settings.pop("preset", "reference"), settings.pop("ranks", 1)
    if type(ranks) is not int or ranks < 1:
        raise InputError(f"ranks is a whole number from 1 up, not {ranks!r}.")
    config = Config.from_preset(preset, **settings)
    if config.num_workers is None:
        config = Config.from_preset(preset, **settings, num_workers=ranks)
    elif ranks > config.num_workers:
        raise InputError(f"ranks is from 1 to its {config.num_workers} worker(s), not {ranks}.")
    if not config.n_test_rollouts:
        raise InputError("--n-test-rollouts must be at least 1: a study compares evaluations.")
    return config, ranks


def _seeds(value: Any) -> tuple[int, ...]:
    is_list = isinstance(value, list) and all(type(one) is int and one >= 0 for one in value)
    if not is_list or not value or _doubled(value):
        raise InputError("list different seeds, as in seeds = [1, 2, 3].")
    return tuple(value)


def _settings(table: Table, where: str) -> Table:
    beside = {key: field_name(key) for key in table if field_name(key) in _BESIDE_SETTINGS}
    if misplaced := [key for key in table if key in _StudyFile.model_fields and key not in beside]:
        raise InputError(f"{where}: Put {misplaced[0]} above the first table.")
    try:
        settings = by_field_name({key: table[key] for key in table if key not in beside})
    except InputError as error:
        raise InputError(f"{where}: {error}") from error
    if taken := [name for name in _SET_FOR_EACH_RUN if name in settings]:
        raise InputError(f"{where} sets {taken[0]}, which the study sets for each run.")
    if "n_epochs" in settings and "total_steps" in settings:
        raise InputError(f"{where} sets n_epochs and total_steps. Give one.")
    return {**settings, **{name: table[key] for key, name in beside.items()}}


def _comparisons(
    pairs: list[list[str]] | None, conditions: tuple[Condition, ...]
) -> Iterator[tuple[str, str]]:
    """Those that the file lists; or else each condition against the first of its panel."""
    if pairs is None:
        firsts = {one.panel: one.name for one in reversed(conditions)}
        yield from ((c.name, firsts[c.panel]) for c in conditions if c.name != firsts[c.panel])
        return
    names = [name for one in conditions for name in (one.name, one.method)]
    for pair in pairs:
        if unknown := [name for name in pair if name not in names]:
            raise InputError(
                f"there is no condition {unknown[0]!r}.{did_you_mean(unknown[0], names)}"
            )
        firsts, seconds = (
            {one.task: one.name for one in conditions if name in (one.name, one.method)}
            for name in pair
        )
        if not firsts.keys() & seconds.keys():
            raise InputError(
                f"{pair[0]!r} and {pair[1]!r} are on different tasks, so do not compare."
            )
        yield from ((firsts[task], seconds[task]) for task in firsts if task in seconds)


def _doubled(items: list[Any]) -> list[Any]:
    return [item for item, count in Counter(items).items() if count > 1]
