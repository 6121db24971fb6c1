"""The calls that an agent's script has made, so that a second start of it can skip those done."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from her.base.errors import InputError
from her.base.imports import name_in
from her.config.fields import checked
from her.config.settings import BUDGETS, CODE_SETTINGS, FIELDS, checked_code, experiment_of
from her.store.folder import holds_run
from her.store.manifest import read_manifest

_FACT = "calls"


class Call(NamedTuple):
    """The making of the agent, or a call of `learn`."""

    digest: str  # of its arguments
    stage: int = 1
    was_cut_short: bool = False  # by its callback or by `max_minutes`


class Script:
    def __init__(self, calls: list[Call], n_repeated: int) -> None:
        """The running program has made the first `n_repeated` of these calls."""
        self._calls = calls
        self._n_repeated = n_repeated

    @property
    def is_catching_up(self) -> bool:
        return self._n_repeated < len(self._calls)

    @property
    def latest(self) -> Call:
        """Of those that the running program has made."""
        return self._calls[self._n_repeated - 1]

    @property
    def is_in_an_earlier_stage(self) -> bool:
        return self.is_catching_up and self.latest.stage < self._calls[-1].stage

    def repeat(self, digest: str, folder: Path) -> None:
        if digest != self._calls[self._n_repeated].digest:
            call = f"Call {self._n_repeated} of learn" if self._n_repeated else "The agent"
            raise InputError(
                f"{call} has other arguments than when {folder} was trained. To go on from where "
                "that run stands, use her.Agent.load. To start anew, choose another --run-dir."
            )
        self._n_repeated += 1

    def followed_by(self, call: Call) -> "Script":
        return Script([*self._calls, call], self._n_repeated + 1)

    def cut_short(self) -> None:
        self._calls[-1] = self._calls[-1]._replace(was_cut_short=True)

    def as_facts(self) -> dict[str, Any]:
        return {_FACT: self._calls}


def stored_calls(folder: Path) -> list[Call]:
    facts = read_manifest(folder)[1] if holds_run(folder) else {}
    return [Call(*call) for call in facts.get(_FACT, ())]


def digest_of(main_argument: object, settings: Mapping[str, Any]) -> str:
    """Housekeeping does not count, and neither do the modules of code, which may move."""
    values = {}
    for name, value in settings.items():
        if name in CODE_SETTINGS:
            values[name] = [*map(name_in, checked_code(name, value))]
        elif experiment_of({name: value}) or name in BUDGETS.values():
            values[name] = checked(FIELDS[name], value)
    text = json.dumps([main_argument, values], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:16]
