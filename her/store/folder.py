"""Making, naming and locking a run folder."""

import itertools
import re
import time
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from her.base.errors import InputError
from her.base.files import PARTIAL_SUFFIX, try_lock, user_path
from her.config.settings import FIELDS, PAPER_UNITS, Config, experiment_of

MANIFEST = "config.json"
PROGRESS = "progress.csv"
LATEST_POLICY = "policy.safetensors"
BEST_POLICY = "best.safetensors"
CHECKPOINT = "checkpoint"
DEMOS = "demos.npz"
TENSORBOARD = "tensorboard"
WANDB = "wandb"
STAGES = "stages"
SUPERSEDED = "superseded"
QUICK = "_quick"  # in a study's folder, for the runs of --quick, which are no results
CONDITION = "condition.txt"  # beside a study's runs, if their folder cannot have the name itself
_LOCK = ".lock"
# Open MPI's ranks outlive a killed mpirun by a second, and a requeued job may be quicker than that.
_LOCK_PATIENCE_SECONDS = 3.0
_MOST_SETTINGS_IN_A_NAME = 4


def holds_run(folder: Path) -> bool:
    return (folder / MANIFEST).is_file()


def require_unused(folder: Path) -> None:
    """Refuse a folder with anything in it, but for the traces of a job that died as it started."""
    if holds_run(folder):
        raise InputError(
            f"{folder} already holds a run. Resume it with --resume {folder} or "
            "--resume-if-exists, or choose another --run-dir."
        )
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, not a folder. Choose another --run-dir.")
    if folder.is_dir() and not all(_is_a_trace(entry) for entry in folder.iterdir()):
        raise InputError(f"{folder} is not empty, and holds no run. Choose another --run-dir.")


def _is_a_trace(entry: Path) -> bool:
    return entry.name == _LOCK or entry.suffix == PARTIAL_SUFFIX


def make_folder(config: Config) -> Path:
    """The folder that `--run-dir` names, or a new one that is named after the settings."""
    try:
        if config.run_dir is None:
            return _make_new_folder(user_path(config.save_dir), run_name(config))
        folder = user_path(config.run_dir)
        folder.mkdir(parents=True, exist_ok=True)
        return folder
    except OSError as error:
        raise InputError(f"Cannot make the folder {error.filename}: {error.strerror}.") from error


def _make_new_folder(parent: Path, name: str) -> Path:
    """If the name is taken, it gets the first number that is free."""
    parent.mkdir(parents=True, exist_ok=True)
    for number in itertools.count(1):
        folder = parent / (name if number == 1 else f"{name}_{number}")
        with suppress(FileExistsError):
            folder.mkdir()  # atomic, so two jobs cannot both get it
            break
    return folder


def run_name(config: Config) -> str:
    """The task, the workers, the seed, and up to a few settings that differ from the defaults."""
    changed = []
    for name, value in experiment_of(vars(config)).items():
        if _belongs_in_a_name(name, value):
            flag = name.replace("_", "-")
            changed.append(f"{flag}={_short(value)}")
    if len(changed) > _MOST_SETTINGS_IN_A_NAME:
        changed = []
    task = config.env_name.rpartition(":")[2]
    parts = [task, *changed, f"workers={config.num_workers}", f"seed={config.seed}"]
    return "_".join(_fit_for_a_name(part) for part in parts)


def _belongs_in_a_name(name: str, value: object) -> bool:
    if name in ("env_name", "num_workers", "seed"):  # every name has these anyway
        return False
    if isinstance(value, dict) or (name == "algorithm" and value == "ddpg"):
        return False
    default = FIELDS[name].default
    return value not in (default, PAPER_UNITS.get(name, default))


def _short(value: object) -> object:
    if isinstance(value, tuple) and isinstance(value[0], str):
        return "-".join(reference.rpartition(":")[2] for reference in value)
    return value


def _fit_for_a_name(text: str) -> str:
    text = re.sub(r"[()]|,\)", "", text).replace(", ", "x")  # (8, 8) becomes 8x8
    return re.sub(r"[^\w.=-]+", "-", text)[:40]


def lock(folder: Path) -> BinaryIO:
    """Hold the folder until the returned file is closed, or this process dies."""
    try:
        file = (folder / _LOCK).open("ab")
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}.") from error
    deadline = time.monotonic() + _LOCK_PATIENCE_SECONDS
    while not try_lock(file):
        if time.monotonic() > deadline:
            file.close()
            raise InputError(f"Another job is running in {folder}.")
        time.sleep(0.1)
    return file
