"""Check that a task suits HER, and report what it should declare."""

import argparse

from her.cli.flags import add_setting_flags, typed_settings
from her.config.settings import TASK_SETTINGS, Config


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "It holds actions near their bounds for whole episodes, so use a simulator."
    add_setting_flags(parser, (*TASK_SETTINGS, "single_instance"))


def run(arguments: argparse.Namespace) -> int:
    from her.api.checking import findings_about, line_of

    has_failed = False
    for finding in findings_about(Config(**typed_settings(arguments))):
        print(line_of(finding))
        has_failed |= finding.verdict == "FAIL"
    return 1 if has_failed else 0
