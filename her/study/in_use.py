"""The values that a study's runs have used, and those that differ between its conditions.

A preset derives values from the task and the plugins, so conditions may differ in more than their
file says.
"""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import pandas as pd

from her.analysis.labels import joined
from her.config.settings import BUDGETS, WITHOUT_ENTROPY, Config, budget_of, experiment_of
from her.config.values import Settings, Units
from her.store.folder import holds_run
from her.store.manifest import read_manifest
from her.study.plan import Condition, PlannedRun

InUse = Mapping[str, Mapping[str, set[str]]]  # by condition and setting, its runs' values as JSON

_MEASURED = {"reward_unit": "reward", "std_floor": "floors", "min_move": "min_move"}
# A cell spells out no more than these, where there is a shorter way.
_MOST_ENTRIES = 6
_MOST_NAMES = 3


def values_in_use(runs: Iterable[PlannedRun]) -> InUse:
    found: dict[str, dict[str, set[str]]] = {}
    for run in (run for run in runs if holds_run(run.folder)):
        known = found.setdefault(run.condition.name, defaultdict(set))
        for name, value in _values_of(run).items():
            known[name].add(json.dumps(value, sort_keys=True, ensure_ascii=False))
    return found


def differing(conditions: Sequence[Condition], in_use: InUse) -> pd.DataFrame:
    """A row for each value of each setting that differs, with the conditions that have it."""
    # These two follow the reward unit even in a run that has no use for them.
    is_unused = {
        "bc_weight": not any(condition.config.demos for condition in conditions),
        "initial_temperature": all(
            condition.config.algorithm in WITHOUT_ENTROPY for condition in conditions
        ),
    }
    rows = []
    for setting in (name for name in in_use[conditions[0].name] if not is_unused.get(name)):
        groups: dict[frozenset[str], list[Condition]] = defaultdict(list)
        for condition in conditions:
            groups[frozenset(in_use[condition.name][setting])].append(condition)
        if len(groups) > 1:
            cells = zip(_texts_of(list(groups)), _names_of(list(groups.values())), strict=True)
            rows += [(setting, value, names) for value, names in cells]
    return pd.DataFrame(rows, columns=["setting", "value", "conditions"])


def _values_of(run: PlannedRun) -> dict[str, Any]:
    config, facts = read_manifest(run.folder)
    values = experiment_of(vars(config)) | _measured(config, facts.get("scales", {}))
    del values["seed"]
    for network, rate in facts.get("effective_learning_rates", {}).items():
        if config.lr_scaling != "none" and f"lr_{network}" in values:
            values[f"lr_{network}"] = _rounded(rate)
    # A stored run may be longer, but its log is read only as far as the study asks.
    column, amount = budget_of(run.config)
    return values | {"budget": f"{BUDGETS[column]}={amount}"}


def _measured(config: Config, scales: Mapping[str, Any]) -> dict[str, Any]:
    """The units that `auto` stood for, and the weights that follow from the reward unit."""
    values = {
        name: scales[scale]
        for name, scale in _MEASURED.items()
        if getattr(config, name) == "auto" and scale in scales
    }
    unit = values.get("reward_unit", config.reward_unit)
    if "auto" not in (unit, config.relative_action_l2):
        settings = Settings.of(config, Units(reward_unit=unit))
        for name in ("action_l2", "initial_temperature", "bc_weight"):
            if getattr(config, name) == "auto":
                values[name] = getattr(settings, name)
        if config.action_l2 != "auto":
            values["relative_action_l2"] = config.action_l2 / unit
    return {name: _rounded(value) for name, value in values.items()}


def _rounded(measured: Any) -> Any:
    """Its last digits may depend on the machine."""
    if isinstance(measured, list):
        return list(map(_rounded, measured))
    return float(f"{measured:.6g}")


def _texts_of(groups: list[frozenset[str]]) -> list[str]:
    """Different values stay different, even if their summaries are alike."""
    texts = [_text_of([json.loads(text) for text in sorted(group)]) for group in groups]
    return [
        text if texts.count(text) == 1 else f"{text} (variant {texts[: place + 1].count(text)})"
        for place, text in enumerate(texts)
    ]


def _text_of(by_seed: list[Any]) -> str:
    entries = [
        entry for value in by_seed for entry in (value if isinstance(value, list) else [value])
    ]
    are_many = len(by_seed) > 1 or len(entries) > _MOST_ENTRIES
    if are_many and all(isinstance(entry, float) for entry in entries):
        varies_by = "seed" if len(by_seed) > 1 else "entry"
        return f"{min(entries):.3g} to {max(entries):.3g}, by {varies_by}"
    return " or ".join(map(_as_typed, by_seed))


def _as_typed(value: Any) -> str:
    if value in (None, [], {}):
        return "none"
    if isinstance(value, list):
        return " ".join(map(_as_typed, value))
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text.removesuffix(".0") if isinstance(value, float) else text


def _names_of(groups: list[list[Condition]]) -> Iterator[str]:
    """Name each group by only those parts of its conditions' names that tell the groups apart."""
    places = set(range(max(len(condition.parts) for group in groups for condition in group)))
    for place in sorted(places, reverse=True):
        shorter = [name for group in groups for name in _short_names(group, places - {place})]
        if len(shorter) == len(set(shorter)):
            places.remove(place)
    names = [_short_names(group, places) for group in groups]
    longest = max(names, key=len)
    for own in names:
        yield "all others" if own is longest and len(own) > _MOST_NAMES else "; ".join(own)


def _short_names(group: list[Condition], places: set[int]) -> list[str]:
    kept = (
        [part for place, part in enumerate(condition.parts) if place in places]
        for condition in group
    )
    return list(dict.fromkeys(joined(*parts) for parts in kept))
