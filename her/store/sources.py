"""Which version of the user's task, code and data a run was trained with."""

import hashlib
import inspect
import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from her.base.files import user_path
from her.base.imports import files_of_module, find, name_in
from her.config.settings import CODE_SETTINGS, Config, references_in
from her.store.folder import LATEST_POLICY
from her.store.manifest import read_manifest, write_manifest

Sources = dict[str, dict[str, str]]  # by module:Name or flag, a digest of each part


def task_key(config: Config) -> str:
    """What names a task, wherever its files lie."""
    names = [name_in(one) for one in (config.env_name, *config.env_wrappers)]
    return " ".join([*names, json.dumps(config.env_kwargs, sort_keys=True)])


def sources_of(
    config: Config, behaviour: str | None = None, demos: bytes = b"", *, with_originals: bool = True
) -> Sources:
    """Hash the code and data that can be found. A task's behaviour stands in for its code."""
    task = () if behaviour else (config.env_name, *config.env_wrappers)
    sources = {
        str(one): {"source": digest}
        for one in (*task, *config.plugins, config.replay_strategy, config.algorithm)
        if ":" in one and (digest := _digest(_source_of(one)))
    }
    if behaviour:
        sources[str(config.env_name)] = {task_key(config): behaviour}
    files = {"--demos": config.demos, "--dataset": config.dataset, "--init-from": config.init_from}
    for flag, path in files.items():
        if (
            with_originals
            and path
            and (digest := _digest(map(Path.read_bytes, _files_of(user_path(path)))))
        ):
            sources[flag] = {path: digest}
    if demos:  # named after its original, since a study's conditions may have different files
        digest = hashlib.sha256(demos).hexdigest()[:16]
        sources.setdefault("--demos", {})[f"the run's copy of {config.demos}"] = digest
    return sources


def stored_sources(folder: Path, config: Config) -> Sources:
    """Read a run's digests under today's names for its code, since a project may have moved."""
    named = [one for name in CODE_SETTINGS for one in references_in(config, name)]
    stored, today = sources_in(read_manifest(folder)[1]), {name_in(x): str(x) for x in named}
    return {x if x in named else today.get(name_in(x), x): parts for x, parts in stored.items()}


def has_behaviour(sources: Sources, config: Config) -> bool:
    return task_key(config) in sources.get(config.env_name, {})


def sources_in(facts: Mapping[str, Any]) -> Sources:
    found = facts.get("sources")
    is_sound = isinstance(found, dict) and all(isinstance(one, dict) for one in found.values())
    return facts["sources"] if is_sound else {}


def edited(before: Sources, after: Sources) -> list[str]:
    """What differs, by name. What only one of them has does not count."""
    return [
        f"{part} (for {name})" if name.startswith("--") else name
        for name, parts in before.items()
        for part, digest in parts.items()
        if after.get(name, {}).get(part, digest) != digest
    ]


def merged(before: Sources, after: Sources) -> Sources:
    return {name: before.get(name, {}) | after.get(name, {}) for name in before | after}


def accept_edits(folder: Path, config: Config, now: Sources) -> None:
    """Take the run to be of this version, with the old one on record."""
    (earlier, facts), before = read_manifest(folder), stored_sources(folder, config)
    if names := edited(before, now):
        resumes = [*facts.get("resumes", []), {"edited": names, "replaced": {"sources": before}}]
        write_manifest(
            folder, earlier, facts | {"sources": merged(before, now), "resumes": resumes}
        )


def _source_of(reference: str) -> list[bytes]:
    """The file that it names. In a script or a notebook, only the class itself counts."""
    module, _, name = reference.rpartition(":")
    if module != "__main__" and "<" not in name and (files := files_of_module(module)):
        return [file.read_bytes() for file in files if "site-packages" not in file.parts]
    with suppress(ValueError, OSError):  # it is gone, or has no source
        target = find(reference)
        members = vars(target).values() if inspect.isclass(target) else [target]
        return [inspect.getsource(one).encode() for one in members if inspect.isfunction(one)]
    return []


def _files_of(path: Path) -> list[Path]:
    """A run folder stands for its policy, and a dataset of Minari's for all that it holds."""
    if (path / LATEST_POLICY).is_file():
        return [path / LATEST_POLICY]
    return [path] if path.is_file() else sorted(filter(Path.is_file, path.glob("**/*.*")))


def _digest(contents: Iterable[bytes]) -> str:
    digests = "".join(hashlib.sha256(content).hexdigest() for content in contents)
    return digests and hashlib.sha256(digests.encode()).hexdigest()[:16]
