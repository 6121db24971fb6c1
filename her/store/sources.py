"""Which version of the user's code and data a run was trained with."""

import functools
import hashlib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from her.base.digests import DIGITS, code_digests, stamp_of
from her.base.files import user_path
from her.config.settings import Config
from her.store.folder import LATEST_POLICY
from her.store.manifest import read_manifest, write_manifest

Sources = dict[str, dict[str, str]]  # by module:Name or flag, the digest of each module or file


def sources_of(
    config: Config, copy_of_demos: bytes = b"", *, with_originals: bool = True
) -> Sources:
    """Those that can be found. None of the user's code is run."""
    named = (config.env_name, *config.env_wrappers, *config.plugins, config.replay_strategy)
    task_id = config.env_name.rpartition(":")[2]  # any of their modules may register it
    sources = {str(one): code_digests(one, task_id) for one in named if ":" in one}
    for flag, path in (("--demos", config.demos), ("--init-from", config.init_from)):
        sources[flag] = {}
        with suppress(OSError):
            if with_originals and path and (files := _files_of(user_path(path))):
                digests = "".join(_file_digest(file, stamp_of(file)) for file in files)
                sources[flag][path] = _digest(digests.encode())
    if copy_of_demos:
        sources["--demos"]["the run's copy"] = _digest(copy_of_demos)
    return {name: parts for name, parts in sources.items() if parts}


def stored_sources(folder: Path) -> Sources:
    return sources_in(read_manifest(folder)[1])


def sources_in(facts: Mapping[str, Any]) -> Sources:
    """Of a config.json. Format 1 has none."""
    found = facts.get("sources")
    is_sound = isinstance(found, dict) and all(isinstance(one, dict) for one in found.values())
    return facts["sources"] if is_sound else {}


def edited(before: Sources, after: Sources) -> list[str]:
    """What differs, by name. What only one of them has does not count."""
    return [
        name if name.startswith(f"{part}:") or name == part else f"{part} (for {name})"
        for name, parts in before.items()
        for part, digest in parts.items()
        if after.get(name, {}).get(part, digest) != digest
    ]


def merged(before: Sources, after: Sources) -> Sources:
    return {name: before.get(name, {}) | after.get(name, {}) for name in before | after}


def accept_edits(folder: Path, now: Sources) -> dict[str, Any]:
    """Take the run to be of this version, with the old one on record. Gives its facts."""
    config, facts = read_manifest(folder)
    if names := edited(before := sources_in(facts), now):
        resumes = [*facts.get("resumes", []), {"edited": names, "replaced": {"sources": before}}]
        facts |= {"sources": merged(before, now), "resumes": resumes}
        write_manifest(folder, config, facts)
    return facts


def _files_of(path: Path) -> list[Path]:
    """A run folder stands for its policy, and a dataset of Minari's for all that it holds."""
    if (path / LATEST_POLICY).is_file():
        return [path / LATEST_POLICY]
    return [path] if path.is_file() else sorted(filter(Path.is_file, path.glob("**/*.*")))


@functools.lru_cache(maxsize=4096)
def _file_digest(path: Path, _stamp: object) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:DIGITS]
