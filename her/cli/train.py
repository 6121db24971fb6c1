"""Train a policy, or resume a run. Flags beat the config file, which beats the preset."""

import argparse
import sys

from her.base.errors import InputError, NonFiniteError
from her.base.files import user_path
from her.cli.flags import add_setting_flags, typed_settings
from her.config.fields import flag_name
from her.config.file import read_config_file
from her.config.presets import PRESET_NAMES, preset_values
from her.config.settings import BUDGETS, Config, overlay
from her.job.launch import UNFINISHED_STATUS, config_to_resume, run_job
from her.store.manifest import read_manifest
from mpi_utils.guard import StopSignals


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "her train [--preset NAME] [--config FILE] [--resume DIR] [flags]"
    parser.add_argument("--preset", metavar="|".join(PRESET_NAMES), help="a named set of values")
    parser.add_argument("--config", metavar="FILE", help="settings from a TOML file")
    parser.add_argument("--resume", metavar="DIR", help="resume or extend the run in DIR")
    parser.add_argument(
        "--allow-import", action="store_true", help="import the module that a resumed run names"
    )
    add_setting_flags(parser)


def run(arguments: argparse.Namespace) -> int:
    with StopSignals().listening(then_ignore=True) as signals:
        try:
            outcome = run_job(lambda: config_from(arguments), signals)
        except NonFiniteError as error:  # of a lone process; several ranks abort
            print(f"rank 0 of 1 failed: {error}", file=sys.stderr)
            return error.exit_status
    return 0 if outcome.finished else UNFINISHED_STATUS


def config_from(arguments: argparse.Namespace) -> Config:
    flags = typed_settings(arguments)
    if len(budgets := [flag_name(name) for name in BUDGETS.values() if name in flags]) > 1:
        raise InputError(f"Give {budgets[0]} or {budgets[1]}, not both.")
    path = arguments.config
    preset, from_file = (None, {}) if path is None else read_config_file(user_path(path))
    preset = preset if arguments.preset is None else arguments.preset
    changes = overlay(from_file, flags)
    if arguments.resume is None:
        return Config.from_preset("reference" if preset is None else preset, **changes)
    if preset is not None:
        stored, _ = read_manifest(user_path(arguments.resume))
        changes = overlay(preset_values(preset, stored.env_name), changes)
    return config_to_resume(arguments.resume, changes, allow_import=arguments.allow_import)
