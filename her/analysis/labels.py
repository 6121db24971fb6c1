"""Which runs share a line in a figure, and what the line is called."""

import json
import os
from collections import defaultdict
from pathlib import Path
from typing import Any

import pandas as pd

from her.config.settings import FIELDS, experiment_of
from her.store.sources import Sources, edited, merged

_MOST_SETTINGS_IN_A_LABEL = 3


def conditions(table: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """The runs of each line. One `condition` is parted where more than the seed differs."""
    if "condition" not in table:
        return described(table)
    table = pd.concat(described(table).values())  # in the order of their settings
    return {
        ", ".join(filter(None, [name, label])): runs
        for name, named in table.groupby(table["condition"].fillna("").map(str), sort=False)
        for label, runs in described(named).items()
    }


def described(table: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """The runs that differ only in their seed, each group under a label that sets it apart."""
    return {
        ", ".join(filter(None, [label, version])): runs
        for label, alike in _by_settings(table).items()
        for version, runs in _by_version(alike).items()
    }


def _by_version(table: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Of the user's code and data. A run with no digests stands apart only if there are several."""
    versions: list[Sources] = []
    names = {}
    for text in table["sources"].dropna().unique() if "sources" in table else ():
        if sources := json.loads(text):
            fitting = (n for n, known in enumerate(versions) if not edited(known, sources))
            if (number := next(fitting, len(versions))) == len(versions):
                versions.append({})
            versions[number] = merged(versions[number], sources)
            names[text] = f"version {number + 1}"
    if len(versions) < 2:
        return {"": table}
    what = ", ".join(dict.fromkeys(name for one in versions for name in edited(versions[0], one)))
    groups = table.groupby(table["sources"].map(names).fillna("unknown version"))
    return {f"{name} of {what}": runs for name, runs in groups}


def _by_settings(table: pd.DataFrame) -> dict[str, pd.DataFrame]:
    firsts = table.drop_duplicates("run").set_index("run")
    settings = [name for name in experiment_of(FIELDS) if name != "seed" and name in table]
    varying = [name for name in settings if firsts[name].nunique(dropna=False) > 1]
    runs_by_values = defaultdict(list)
    for run, *values in firsts[varying].astype(object).itertuples():
        runs_by_values[tuple(None if pd.isna(one) else one for one in values)].append(run)
    ordered = sorted(runs_by_values, key=lambda values: list(map(_rank, values)))
    choices = [[_label(varying, values, short) for values in ordered] for short in (True, False)]
    if len(varying) > _MOST_SETTINGS_IN_A_LABEL:
        choices.insert(0, [_common_folder(runs_by_values[values]) for values in ordered])
    labels = next((one for one in choices if len(set(one)) == len(one)), list(map(str, ordered)))
    groups = (table[table["run"].isin(runs_by_values[values])] for values in ordered)
    return dict(zip(labels, groups, strict=True))


def assignment(name: str, value: Any, short: bool = False) -> str:
    """A setting as text. A short one names plugins and wrappers without their modules."""
    if isinstance(value, list | tuple) and all(isinstance(one, str) for one in value):
        value = "+".join(one.rpartition(":")[2] if short else one for one in value) or "none"
    elif name == "plugin_kwargs" and short:
        plugins = json.loads(value).items()
        return ", ".join(f"{plugin}.{key}={own[key]}" for plugin, own in plugins for key in own)
    return f"{name}={value}"


def _label(names: list[str], values: tuple[Any, ...], short: bool) -> str:
    return ", ".join(filter(None, map(assignment, names, values, [short] * len(names))))


def _rank(value: Any) -> tuple[str, Any]:
    """A setting may hold values of several types, as a number or "auto"."""
    if value is None:
        return "", 0
    return "a number" if isinstance(value, int | float) else type(value).__name__, value


def _common_folder(runs: list[str]) -> str:
    return Path(os.path.commonpath([Path(run).absolute() for run in runs])).name
