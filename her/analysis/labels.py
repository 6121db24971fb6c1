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
    table = pd.concat(described(table).values())  # This sorts the runs by their settings.
    if "condition" not in table:
        return described(table)
    names = table["condition"].fillna("").map(str)
    lines = {}
    for name, condition_rows in table.groupby(names, sort=False):
        for label, rows in described(condition_rows).items():
            lines[joined(name, label)] = rows
    return lines


def described(table: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """The runs that differ only in their seed, each group under a label that sets it apart."""
    groups = {}
    for label, same_settings in _by_settings(table).items():
        for version, rows in _by_version(same_settings).items():
            groups[joined(label, version)] = rows
    return groups


def joined(*parts: str) -> str:
    return ", ".join(filter(None, parts))


def assignment(name: str, value: Any) -> str:
    if isinstance(value, list | tuple) and all(isinstance(item, str) for item in value):
        value = "+".join(value) or "none"
    return f"{name}={value}"


def _by_settings(table: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Label each group by the settings that vary, or by its folder if those are too many."""
    settings = table.filter(experiment_of(FIELDS)).drop(columns="seed")
    varying = list(settings.columns[settings.nunique(dropna=False) > 1])
    if not varying:
        return {"": table}
    groups = [rows for _, rows in table.groupby(varying, dropna=False)]
    if len(varying) > _MOST_SETTINGS_IN_A_LABEL:
        folder_names = [_common_folder(rows).name for rows in groups]
        if len(set(folder_names)) == len(groups):
            return dict(zip(folder_names, groups, strict=True))
    by_label = {}
    for rows in groups:
        assignments = [assignment(name, rows[name].iloc[0]) for name in varying]
        by_label[joined(*assignments)] = rows
    return by_label


def _common_folder(rows: pd.DataFrame) -> Path:
    folders = [Path(run).absolute() for run in rows["run"].unique()]
    return Path(os.path.commonpath(folders))


def _by_version(table: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Split by the user's code and data. Runs with no digests stand apart if there are several."""
    if "sources" not in table:
        return {"": table}
    versions: list[Sources] = []
    version_names = {}
    for text in table["sources"].dropna().unique():
        sources = json.loads(text)
        if sources:
            number = _add_to_versions(sources, versions)
            version_names[text] = f"version {number + 1}"
    if len(versions) < 2:
        return {"": table}

    edited_names: list[str] = []
    for version in versions:
        edited_names += edited(versions[0], version)
    what = joined(*dict.fromkeys(edited_names))
    groups = table.groupby(table["sources"].map(version_names).fillna("unknown version"))
    return {f"{name} of {what}": rows for name, rows in groups}


def _add_to_versions(sources: Sources, versions: list[Sources]) -> int:
    """Merge the digests into the first version that agrees, or a new one, and return its index."""
    for number, version in enumerate(versions):
        if not edited(version, sources):
            versions[number] = merged(version, sources)
            return number
    versions.append(merged({}, sources))
    return len(versions) - 1
