"""Reads a study file. docs/studies.md describes it."""

import itertools
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from her.base.errors import InputError, did_you_mean
from her.base.ids import current_id
from her.config.file import toml_table
from her.config.settings import FIELDS, Config, by_field_name, field_name, overlay
from her.study.plan import REPORT, Condition, Study

Table = dict[str, Any]

_KEYS = ("seeds", "base", "conditions", "grid", "compare", "panels", "measure", "margin", "level")
_MEASURES = ("area", "final")
_BESIDE_SETTINGS = ("preset", "ranks", "seeds")
_SET_BY_THE_STUDY = ("seed", "run_dir", "save_dir", "resume_if_exists", "max_minutes")


def read_study(path: Path) -> Study:
    with toml_table(path) as table:
        return _study(path.stem, _known_keys(table))


def _known_keys(table: Table) -> Table:
    known: Table = {}
    for key, value in table.items():
        name = field_name(key)
        if name not in _KEYS:
            is_setting = name in (*FIELDS, *_BESIDE_SETTINGS) and name != "seed"
            hint = " Put it under [base]." if is_setting else did_you_mean(name, _KEYS)
            raise InputError(f"a study has no key {key!r}.{hint}")
        if name in known:
            raise InputError(f"{name} is set twice.")
        known[name] = value
    return known


def _study(name: str, table: Table) -> Study:
    panels = table.get("panels", [])
    if not _is_list_of(str, panels):
        raise InputError('panels lists settings, as in panels = ["num_workers"].')
    conditions = tuple(_conditions(table, list(by_field_name(dict.fromkeys(panels)))))
    folders = [REPORT, *(one.folder_name.lower() for one in conditions)]
    for one in conditions:
        if not 0 < len(one.folder_name) < 200 or folders.count(one.folder_name.lower()) > 1:
            raise InputError(f"the condition {one.name!r} gets no folder of its own. Rename it.")
    measure = table.get("measure", "area")
    if measure not in _MEASURES:
        raise InputError(f"measure is {' or '.join(_MEASURES)}, not {measure!r}.")
    comparisons = tuple(_comparisons(table.get("compare"), conditions))
    margin, level = _share(table, "margin", 0), _share(table, "level", 0.9)
    return Study(name, conditions, comparisons, measure, margin, level)


def _conditions(table: Table, panels: list[str]) -> Iterator[Condition]:
    """Each named condition, at each point of the grid."""
    base, grid = (_settings(table.get(key, {}), f"[{key}]") for key in ("base", "grid"))
    base.setdefault("seeds", table.get("seeds"))
    for name, values in grid.items():
        if not (isinstance(values, list) and values):
            raise InputError(f"under [grid], {name} needs a list of values.")
    named = _table(table.get("conditions", {}), "[conditions]") or {"": {}}
    for label, changes in named.items():
        changes = _settings(changes, f"the condition {label!r}")
        if both := sorted(changes.keys() & grid.keys()):
            raise InputError(f"the condition {label!r} and the grid both set {both[0]}.")
        for values in itertools.product(*grid.values()):
            point = dict(zip(grid, values, strict=True))
            name = ", ".join(filter(None, [label, *_assignments(point)])) or "base"
            try:
                yield _condition(name, overlay(overlay(base, changes), point), panels)
            except InputError as error:
                raise InputError(f"the condition {name!r}: {error}") from error


def _condition(name: str, settings: Table, panels: list[str]) -> Condition:
    preset, ranks = settings.pop("preset", "reference"), settings.pop("ranks", 1)
    seeds = settings.pop("seeds")
    if not (_is_list_of(int, seeds) and seeds and min(seeds) >= 0 and len({*seeds}) == len(seeds)):
        raise InputError("list different seeds, as in seeds = [1, 2, 3].")
    if "num_workers" not in settings:
        raise InputError("state num_workers, so that the result does not depend on the machine.")
    config = Config.from_preset(preset, **settings)
    if type(ranks) is not int or not 1 <= ranks <= (config.num_workers or 1):
        raise InputError(f"ranks is from 1 to its {config.num_workers} worker(s), not {ranks!r}.")
    split = _assignments({setting: getattr(config, setting) for setting in panels})
    panel = ", ".join([current_id(config.env_name), *split])
    return Condition(name, config, ranks, panel, tuple(seeds))


def _settings(value: Any, where: str) -> Table:
    table = _table(value, where)
    beside = {key: field_name(key) for key in table if field_name(key) in _BESIDE_SETTINGS}
    try:
        settings = by_field_name({key: table[key] for key in table if key not in beside})
    except InputError as error:
        hints = [
            f" Put {key} above the first table."
            for key in table
            if key in _KEYS and key not in beside
        ]
        raise InputError(f"{where}: {hints[0].strip() if hints else error}") from error
    if taken := [name for name in _SET_BY_THE_STUDY if name in settings]:
        raise InputError(f"{where} sets {taken[0]}, which the study sets for each run.")
    if "n_epochs" in settings and "total_steps" in settings:
        raise InputError(f"{where} sets n_epochs and total_steps. Give one.")
    return {**settings, **{name: table[key] for key, name in beside.items()}}


def _comparisons(pairs: Any, conditions: tuple[Condition, ...]) -> Iterator[tuple[str, str]]:
    """Those that the file lists; or else each condition against the first of its panel."""
    if pairs is None:
        firsts = {one.panel: one.name for one in reversed(conditions)}
        yield from ((c.name, firsts[c.panel]) for c in conditions if c.name != firsts[c.panel])
        return
    if not (_is_list_of(list, pairs) and all(_is_list_of(str, p) and len(p) == 2 for p in pairs)):
        raise InputError('compare lists pairs of conditions, as in compare = [["mean", "sum"]].')
    tasks = {one.name: current_id(one.config.env_name) for one in conditions}
    for first, second in pairs:
        for name in (first, second):
            if name not in tasks:
                raise InputError(f"there is no condition {name!r}.{did_you_mean(name, tasks)}")
        if tasks[first] != tasks[second]:
            raise InputError(f"{first!r} and {second!r} are on different tasks, so do not compare.")
        yield first, second


def _assignments(values: Mapping[str, Any]) -> list[str]:
    return [f"{name}={value}" for name, value in values.items()]


def _share(table: Table, key: str, default: float) -> float:
    value = table.get(key, default)
    if type(value) not in (int, float) or not 0 <= value <= 1:
        raise InputError(f"{key} is a number from 0 to 1, not {value!r}.")
    return float(value)


def _table(value: Any, where: str) -> Table:
    if not isinstance(value, dict):
        raise InputError(f"{where} must be a table, not {value!r}.")
    return value


def _is_list_of(kind: type, value: Any) -> bool:
    return isinstance(value, list) and all(type(item) is kind for item in value)
