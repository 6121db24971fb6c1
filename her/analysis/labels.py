"""Which runs share a line in a figure, and what the line is called."""

import json
import os
from pathlib import Path
from typing import Any

import pandas as pd

from her.config.settings import FIELDS, experiment_of
from her.store.sources import Sources, edited, merged

_MOST_SETTINGS_IN_A_LABEL = 3


def conditions(table: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """The rows of each line. One `condition` is split where more than the seed differs."""
    table = pd.concat(described(table).values())  # in the order of their settings
    names = table["condition"].fillna("").map(str) if "condition" in table else lambda _: ""
    return {
        joined(name, label): rows
        for name, named in table.groupby(names, sort=False)
        for label, rows in described(named).items()
    }


def described(table: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """The runs that differ only in their seed, each group under a label that sets it apart."""
    return {
        joined(label, version): rows
        for label, alike in _by_settings(table).items()
        for version, rows in _by_version(alike).items()
    }


def joined(*parts: str) -> str:
    return ", ".join(filter(None, parts))


def assignment(name: str, value: Any) -> str:
    if isinstance(value, list | tuple) and all(isinstance(one, str) for one in value):
        value = "+".join(value) or "none"
    return f"{name}={value}"


def _by_settings(table: pd.DataFrame) -> dict[str, pd.DataFrame]:
    settings = table.filter(experiment_of(FIELDS)).drop(columns="seed")
    if not (varying := list(settings.columns[settings.nunique(dropna=False) > 1])):
        return {"": table}
    groups = [rows for _, rows in table.groupby(varying, dropna=False)]
    if len(varying) > _MOST_SETTINGS_IN_A_LABEL:
        paths = ([Path(run).absolute() for run in rows["run"].unique()] for rows in groups)
        names = [Path(os.path.commonpath(runs)).name for runs in paths]
        if len(set(names)) == len(groups):
            return dict(zip(names, groups, strict=True))
    return {joined(*(assignment(x, rows[x].iloc[0]) for x in varying)): rows for rows in groups}


def _by_version(table: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Split by the user's code and data. Runs with no digests stand apart if there are several."""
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
    what = joined(*dict.fromkeys(name for one in versions for name in edited(versions[0], one)))
    groups = table.groupby(table["sources"].map(names).fillna("unknown version"))
    return {f"{name} of {what}": rows for name, rows in groups}
