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
    names = [name_in(reference) for reference in (config.env_name, *config.env_wrappers)]
    return " ".join([*names, json.dumps(config.env_kwargs, sort_keys=True)])


def sources_of(
    config: Config, behaviour: str | None = None, demos: bytes = b"", *, with_originals: bool = True
) -> Sources:
    """Hash the code and data that can be found. A task's behaviour stands in for its code."""
    references = [*config.plugins, config.replay_strategy, config.algorithm]
    if not behaviour:
        references = [config.env_name, *config.env_wrappers, *references]
    sources = _digests_of_code(references)
    if behaviour:
        sources[str(config.env_name)] = {task_key(config): behaviour}
    if with_originals:
        sources |= _digests_of_data(config)
    if demos:  # named after its original, since a study's conditions may have different files
        digest = hashlib.sha256(demos).hexdigest()[:16]
        sources.setdefault("--demos", {})[f"the run's copy of {config.demos}"] = digest
    return sources


def _digests_of_code(references: Iterable[str]) -> Sources:
    sources = {}
    for reference in references:
        if ":" not in reference:  # a registered id, or the name of something built in
            continue
        digest = _of_digests(hashlib.sha256(source).hexdigest() for source in _source_of(reference))
        if digest:
            sources[str(reference)] = {"source": digest}
    return sources


def _digests_of_data(config: Config) -> Sources:
    paths = {"--demos": config.demos, "--dataset": config.dataset, "--init-from": config.init_from}
    sources = {}
    for flag, path in paths.items():
        if not path:
            continue
        files = _files_of(user_path(path))
        digest = _of_digests(map(_digest_of_file, files))
        if digest:
            sources[flag] = {path: digest}
    return sources


def stored_sources(folder: Path, config: Config) -> Sources:
    """Read a run's digests under today's names for its code, since a project may have moved."""
    references: list[str] = []
    for setting in CODE_SETTINGS:
        references.extend(references_in(config, setting))
    _, facts = read_manifest(folder)
    by_name = {name_in(reference): str(reference) for reference in references}
    sources = {}
    for reference, parts in sources_in(facts).items():
        if reference not in references:
            reference = by_name.get(name_in(reference), reference)
        sources[reference] = parts
    return sources


def has_behaviour(sources: Sources, config: Config) -> bool:
    return task_key(config) in sources.get(config.env_name, {})


def sources_in(facts: Mapping[str, Any]) -> Sources:
    found = facts.get("sources")
    if isinstance(found, dict) and all(isinstance(parts, dict) for parts in found.values()):
        return found
    return {}


def edited(before: Sources, after: Sources) -> list[str]:
    """What differs, by name. What only one of them has does not count."""
    names = []
    for name, parts in before.items():
        parts_after = after.get(name, {})
        for part, digest in parts.items():
            if part in parts_after and parts_after[part] != digest:
                is_flag = name.startswith("--")
                names.append(f"{part} (for {name})" if is_flag else name)
    return names


def merged(before: Sources, after: Sources) -> Sources:
    return {name: before.get(name, {}) | after.get(name, {}) for name in before | after}


def accept_edits(folder: Path, config: Config, now: Sources) -> None:
    """Take the run to be of this version, with the old one on record."""
    stored_config, facts = read_manifest(folder)
    before = stored_sources(folder, config)
    names = edited(before, now)
    if not names:
        return
    record = {"edited": names, "replaced": {"sources": before}}
    resumes = [*facts.get("resumes", []), record]
    new_facts = facts | {"sources": merged(before, now), "resumes": resumes}
    write_manifest(folder, stored_config, new_facts)


def _source_of(reference: str) -> list[bytes]:
    """The file that it names. In a script or a notebook, only the class itself counts."""
    module, _, name = reference.rpartition(":")
    is_importable = module != "__main__" and "<" not in name
    if is_importable:
        files = files_of_module(module)
        if files:
            return [file.read_bytes() for file in files if "site-packages" not in file.parts]
    with suppress(ValueError, OSError):  # it is gone, or has no source
        target = find(reference)
        members = vars(target).values() if inspect.isclass(target) else [target]
        functions = [member for member in members if inspect.isfunction(member)]
        return [inspect.getsource(function).encode() for function in functions]
    return []


def _files_of(path: Path) -> list[Path]:
    """A run folder stands for its policy, and a dataset of Minari's for all that it holds."""
    if (path / LATEST_POLICY).is_file():
        return [path / LATEST_POLICY]
    if path.is_file():
        return [path]
    return sorted(file for file in path.glob("**/*.*") if file.is_file())


def _digest_of_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _of_digests(each: Iterable[str]) -> str:
    digests = "".join(each)
    if not digests:
        return ""
    return hashlib.sha256(digests.encode()).hexdigest()[:16]
