"""Which settings a stored run goes on with."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from her.base.errors import InputError
from her.base.ids import current_id
from her.base.imports import require_consent_to_import
from her.config.fields import checked, flag_name
from her.config.settings import FIELDS, Config, experiment_of, overlay
from her.config.units import has_no_auto, in_paper_units
from her.store.manifest import read_manifest

# These belong to one job. A later one does not inherit them.
_FOR_ONE_JOB = {"max_minutes": None, "resume_if_exists": False}


def resumed_config(folder: Path, changes: Mapping[str, Any], *, allow_import: bool) -> Config:
    """The run's own settings, with the changes, which must leave the experiment as it is."""
    stored, facts = read_manifest(folder)
    changes = dict(changes)
    if isinstance(changes.get("env_name"), str):
        changes["env_name"] = current_id(changes["env_name"])
    # These were settled when the run began.
    requested = {"num_workers": None, "precision": "auto", **facts.get("requested", {})}
    relative = requested.get("relative_action_l2", stored.relative_action_l2)
    if changes.get("relative_action_l2", relative) != relative:
        changes.setdefault("action_l2", "auto")
        requested.pop("action_l2", None)
    for name in changes.keys() & requested.keys():
        if checked(FIELDS[name], changes[name]) == checked(FIELDS[name], requested[name]):
            del changes[name]
    config = Config(**overlay({**vars(stored), **_FOR_ONE_JOB}, changes))
    if has_no_auto(stored):
        config = in_paper_units(config)

    before, after = experiment_of(vars(stored)), experiment_of(vars(config))
    if refused := [name for name in before if before[name] != after[name]]:
        listed = ", ".join(f"{flag_name(one)} {before[one]} to {after[one]}" for one in refused)
        raise InputError(
            f"Resuming {folder} cannot change the experiment: {listed}. "
            "Keep the run's own settings, or start a new run."
        )
    for name in ("env_name", "replay_strategy", "env_wrappers", "plugins"):
        modules = [after[name]] if isinstance(after[name], str) else after[name]
        require_consent_to_import(flag_name(name), modules, (), allow_import or name in changes)
    return config
