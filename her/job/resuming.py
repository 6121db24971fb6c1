"""Decides whether a stored run may be resumed, and with which settings."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from her.base.consent import require_consent_to_import
from her.base.errors import InputError
from her.base.files import read_bytes
from her.base.ids import current_id
from her.config.fields import checked, flag_name
from her.config.settings import (
    BUDGETS,
    CODE_SETTINGS,
    FIELDS,
    Config,
    budget_of,
    identity_of,
    overlay,
    references_in,
)
from her.store.folder import DEMOS
from her.store.log import Found
from her.store.manifest import read_manifest
from her.store.sources import Sources, edited, sources_of, stored_sources

# These belong to one job. A later one does not inherit them.
_FOR_ONE_JOB = {
    "max_minutes": None,
    "resume_if_exists": False,
    "accept_edits": False,
    "eager": False,
}


def resumed_config(folder: Path, changes: Mapping[str, Any], *, allow_import: bool) -> Config:
    """The run's own settings, with the changes, which must leave the experiment as it is."""
    stored, facts = read_manifest(folder)
    changes = dict(changes)
    if isinstance(changes.get("env_name"), str):
        changes["env_name"] = current_id(changes["env_name"])
    # A command that asks for what the first one did gets the values that were settled then.
    requested = {"num_workers": None, "precision": "auto", **facts.get("requested", {})}
    if not (stored.dataset or stored.cut_at_goal):
        requested["cut_at_goal"] = "auto"  # It is off in a task, also in a run older than the flag.
    relative = requested.get("relative_action_l2", stored.relative_action_l2)
    if changes.get("relative_action_l2", relative) != relative:  # it is stored as action_l2
        changes.setdefault("action_l2", "auto")
        requested.pop("action_l2", None)
    for name in changes.keys() & requested.keys():
        if checked(FIELDS[name], changes[name]) == checked(FIELDS[name], requested[name]):
            del changes[name]
    config = Config(**overlay({**vars(stored), **_FOR_ONE_JOB}, changes))

    before = identity_of(vars(stored))
    after = identity_of(vars(config))
    refused = [name for name in before if before[name] != after[name]]
    if refused:
        listed = ", ".join(f"{flag_name(name)} {before[name]} to {after[name]}" for name in refused)
        raise InputError(
            f"Resuming {folder} cannot change the experiment: {listed}. "
            f"To keep the run's own settings, use `her train --resume {folder}`. To change them, "
            "start a new run."
        )
    for name in CODE_SETTINGS:
        modules = references_in(config, name)
        require_consent_to_import(flag_name(name), modules, allow_import or name in changes)
    return config


def require_same_sources(folder: Path, config: Config, behaviour: str | None = None) -> Sources:
    """Refuse edited code or data, and return today's digests. Demos are the run's own copy."""
    copy = read_bytes(folder / DEMOS) if (folder / DEMOS).exists() else b""
    now = sources_of(config, behaviour, copy, with_originals=False)
    names = edited(stored_sources(folder, config), now)
    if names and not config.accept_edits:
        raise InputError(
            f"{folder} was trained with another version of {', '.join(names)}. Undo the edit, or "
            f"start a new run with --init-from {folder}. If the edit leaves the experiment as it "
            "is, as when it fixes a crash, add --accept-edits."
        )
    return now


def require_budget_beyond(log: Found, folder: Path, earlier: Config, config: Config) -> None:
    """Refuse a new budget that ends the run short of a log that is ahead of its checkpoint."""
    if budget_of(earlier) == budget_of(config):
        return
    column, budget = budget_of(config)
    spent = log.last[column]
    if spent >= budget:
        raise InputError(
            f"The log of {folder} has reached {flag_name(BUDGETS[column])} {budget} already, "
            f"though its checkpoint is older. Give more than {spent:.0f}, or keep the run's own "
            "budget."
        )
