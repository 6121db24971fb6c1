"""Train a policy, or resume a run."""

import argparse
import sys
from collections.abc import Collection
from typing import Any

from her.base.errors import InputError, NonFiniteError
from her.base.files import user_path
from her.cli.flags import add_setting_flags, typed_settings
from her.config.fields import flag_name
from her.config.file import read_config_file
from her.config.presets import PRESET_NAMES
from her.config.settings import BUDGETS, Config, overlay, preset_values
from her.job.launch import config_to_resume, run_job
from her.job.turn import UNFINISHED_STATUS
from her.store.manifest import read_manifest
from mpi_utils.guard import StopSignals

_EXAMPLES = """
  Learn any goal task, on 2 cores:
    mpirun -np 2 her train --preset tuned --env-name FetchPush-v4
  Run plain DDPG + HER, as in the paper:
    her train --env-name FetchReach-v4 --n-epochs 5
  Try your own idea on your own task:
    her train --preset tuned --env-name my_file:MyTask --plugins my_file:MyIdea
  Resume or extend a run:
    her train --resume runs/push --total-steps 200000
"""
_MAIN_SETTINGS = (
    "env_name",
    "env_kwargs",
    "seed",
    "plugins",
    "num_workers",
    "algorithm",
    "demos",
    "n_epochs",
    "total_steps",
    "run_dir",
    "device",
    "tensorboard",
)


class _HelpAll(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        full_parser = type(parser)(parser.prog)
        add_arguments(full_parser, shown=())
        full_parser.parse_args(["--help"])


def add_arguments(parser: argparse.ArgumentParser, shown: Collection[str] = _MAIN_SETTINGS) -> None:
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.usage = "her train [flags]"
    parser.description = f"Examples:{_EXAMPLES}"
    add = parser.add_argument
    add("--help-all", action=_HelpAll, nargs=0, help="Show every setting.")
    add("--preset", metavar="NAME", help=f"Start from a preset: {', '.join(PRESET_NAMES)}.")
    add("--config", metavar="FILE", help="Read settings from a TOML file. Flags override it.")
    add("--resume", metavar="DIR", help="Resume or extend the run in this folder.")
    add("--allow-import", action="store_true", help="Import the code that a resumed run names.")
    add(
        "--cuda",
        dest="device",
        action="store_const",
        const="cuda",
        default=argparse.SUPPRESS,
        help=argparse.SUPPRESS if shown else "The same as --device cuda.",
    )
    add_setting_flags(parser, shown=shown)


def run(arguments: argparse.Namespace) -> int:
    with StopSignals().listening(then_ignore=True) as signals:
        try:
            outcome = run_job(lambda: config_from(arguments), {}, signals)
        except NonFiniteError as error:  # Only a lone process gets here, as several ranks abort.
            print(f"rank 0 of 1 failed: {error}", file=sys.stderr)
            return error.exit_status
    return 0 if outcome.finished else UNFINISHED_STATUS


def config_from(arguments: argparse.Namespace) -> Config:
    flags = typed_settings(arguments)
    budgets = [flag_name(name) for name in BUDGETS.values() if name in flags]
    if len(budgets) > 1:
        raise InputError(f"Give {budgets[0]} or {budgets[1]}, not both.")
    preset = None
    from_file: dict[str, Any] = {}
    if arguments.config is not None:
        preset, from_file = read_config_file(user_path(arguments.config))
    if arguments.preset is not None:
        preset = arguments.preset
    changes = overlay(from_file, flags)
    if arguments.resume is None:
        return Config.from_preset("reference" if preset is None else preset, **changes)
    if preset is not None:
        stored, _ = read_manifest(user_path(arguments.resume))
        changes = overlay(preset_values(preset, stored.env_name), changes)
    return config_to_resume(arguments.resume, changes, allow_import=arguments.allow_import)
