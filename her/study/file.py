"""Reads a study file. docs/guides/studies.md describes it."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, TypeAdapter, ValidationError

from her.base.errors import InputError, did_you_mean
from her.base.ids import current_id
from her.config.file import toml_table
from her.config.settings import FIELDS, Config, by_field_name, field_name, overlay
from her.study.plan import Condition, Study

Table = dict[str, Any]

MOST_RUNS, MOST_PANELS = 20_000, 100
_BESIDE_SETTINGS = ("preset", "ranks", "seeds")
_SET_BY_THE_STUDY = (
    "seed",
    "run_dir",
    "save_dir",
    "resume_if_exists",
    "max_minutes",
    "accept_edits",
)
_SEEDS = TypeAdapter(Annotated[list[NonNegativeInt], Field(min_length=1)])


class _StudyFile(BaseModel):
    """A field's description is the message for a wrong value: `value`, under `key`."""

    model_config = ConfigDict(strict=True, extra="forbid")

    seeds: Any = None  # a condition may have its own, so they are checked there
    base: Table = Field({}, description="[base] must be a table, not {value!r}.")
    conditions: dict[str, Table] = Field({}, description="{key!r} must be a table, not {value!r}.")
    grid: dict[str, Annotated[list[Any], Field(min_length=1)]] = Field(
        {}, description="under [grid], {key} needs a list of values."
    )
    compare: list[Annotated[list[str], Field(min_length=2, max_length=2)]] | None = Field(
        None, description='compare lists pairs of conditions, as in compare = [["mean", "sum"]].'
    )
    panels: list[str] = Field(
        [], description='panels lists settings, as in panels = ["num_workers"].'
    )
    measure: Literal["area", "final"] = Field(
        "area", description="measure is area or final, not {value!r}."
    )
    margin: float = Field(
        0.0, ge=0, le=1, description="margin is a number from 0 to 1, not {value!r}."
    )
    level: float = Field(
        0.9, ge=0, le=1, description="level is a number from 0 to 1, not {value!r}."
    )


def read_study(path: Path) -> Study:
    with toml_table(path) as table:
        file = _validated(table)
        conditions = tuple(_conditions(file))
        if doubled := _doubled([one.name for one in conditions]):
            raise InputError(f"two conditions are named {doubled[0]!r}.")
        if (panels := len({one.panel for one in conditions})) > MOST_PANELS:
            raise InputError(f"its figures would have {panels} panels. The limit is {MOST_PANELS}.")
        comparisons = tuple(_comparisons(file.compare, conditions))
        return Study(path.stem, conditions, comparisons, file.measure, file.margin, file.level)


def _validated(table: Table) -> _StudyFile:
    if doubled := _doubled([field_name(key) for key in table]):
        raise InputError(f"{doubled[0]} is set twice.")
    try:
        return _StudyFile.model_validate({field_name(key): table[key] for key in table})
    except ValidationError as errors:
        error, known = errors.errors()[0], _StudyFile.model_fields
        name, key = str(error["loc"][0]), error["loc"][-1]
        if name in known:
            message = str(known[name].description).format(key=key, value=error["input"])
        elif name in (*FIELDS, *_BESIDE_SETTINGS) and name != "seed":
            message = f"a study has no key {name!r}. Put it under [base]."
        else:
            message = f"a study has no key {name!r}.{did_you_mean(name, known)}"
        raise InputError(message) from None


def _conditions(file: _StudyFile) -> Iterator[Condition]:
    """Each named condition, at each point of the grid."""
    base, grid = _settings(file.base, "[base]"), _settings(file.grid, "[grid]")
    base.setdefault("seeds", file.seeds)
    panels = list(by_field_name(dict.fromkeys(file.panels)))
    named = {
        label: _settings(changes, f"the condition {label!r}")
        for label, changes in (file.conditions or {"": {}}).items()
    }
    n_runs = sum(_n_runs(changes.get("seeds", base["seeds"]), grid) for changes in named.values())
    if n_runs > MOST_RUNS:
        raise InputError(f"it has {n_runs:,} runs, and the limit of a study is {MOST_RUNS:,}.")
    for label, changes in named.items():
        if both := sorted(changes.keys() & grid.keys()):
            raise InputError(f"the condition {label!r} and the grid both set {both[0]}.")
        for values in itertools.product(*grid.values()):
            point = dict(zip(grid, values, strict=True))
            name = ", ".join(filter(None, [label, *_assignments(point)])) or "base"
            try:
                yield _condition(name, overlay(overlay(base, changes), point), panels)
            except InputError as error:
                raise InputError(f"the condition {name!r}: {error}") from error


def _n_runs(seeds: Any, grid: Table) -> int:
    n_seeds = sum(len(one) if isinstance(one, list) else 1 for one in grid.get("seeds", [seeds]))
    return n_seeds * math.prod(len(values) for name, values in grid.items() if name != "seeds")


def _condition(name: str, settings: Table, panels: list[str]) -> Condition:
    preset, ranks = settings.pop("preset", "reference"), settings.pop("ranks", 1)
    seeds = _seeds(settings.pop("seeds"))
    if type(ranks) is not int or ranks < 1:
        raise InputError(f"ranks is a whole number from 1 up, not {ranks!r}.")
    config = Config.from_preset(preset, **settings)
    if config.num_workers is None:
        config = Config.from_preset(preset, **settings, num_workers=ranks)
    elif ranks > config.num_workers:
        raise InputError(f"ranks is from 1 to its {config.num_workers} worker(s), not {ranks}.")
    split = _assignments({setting: getattr(config, setting) for setting in panels})
    panel = ", ".join([current_id(config.env_name), *split])
    return Condition(name, config, ranks, panel, seeds)


def _seeds(value: Any) -> tuple[int, ...]:
    with suppress(ValidationError):
        if not _doubled(seeds := _SEEDS.validate_python(value, strict=True)):
            return tuple(seeds)
    raise InputError("list different seeds, as in seeds = [1, 2, 3].")


def _settings(table: Table, where: str) -> Table:
    beside = {key: field_name(key) for key in table if field_name(key) in _BESIDE_SETTINGS}
    if misplaced := [key for key in table if key in _StudyFile.model_fields and key not in beside]:
        raise InputError(f"{where}: Put {misplaced[0]} above the first table.")
    try:
        settings = by_field_name({key: table[key] for key in table if key not in beside})
    except InputError as error:
        raise InputError(f"{where}: {error}") from error
    if taken := [name for name in _SET_BY_THE_STUDY if name in settings]:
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
    tasks = {one.name: current_id(one.config.env_name) for one in conditions}
    for first, second in pairs:
        for name in (first, second):
            if name not in tasks:
                raise InputError(f"there is no condition {name!r}.{did_you_mean(name, tasks)}")
        if tasks[first] != tasks[second]:
            raise InputError(f"{first!r} and {second!r} are on different tasks, so do not compare.")
        yield first, second


def _assignments(values: Mapping[str, Any]) -> Iterator[str]:
    for name, value in values.items():
        is_names = isinstance(value, list | tuple) and all(isinstance(one, str) for one in value)
        yield f"{name}={('+'.join(value) or 'none') if is_names else value}"


def _doubled(items: list[Any]) -> list[Any]:
    return [item for item, count in Counter(items).items() if count > 1]
