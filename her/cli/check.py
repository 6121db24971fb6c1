"""Check that a task suits HER, and report what it should declare."""

import argparse

from her.cli.flags import add_setting_flags, typed_settings
from her.config.settings import TASK_SETTINGS, Config


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "It holds actions near their bounds for whole episodes, so use a simulator."
    add_setting_flags(parser, (*TASK_SETTINGS, "single_instance"))


def run(arguments: argparse.Namespace) -> int:
    from her.envs.building.sharing import kept_open
    from her.envs.checks.thorough import examine
    from her.job.console import task_lines
    from her.job.task_facts import checked_task

    has_failed = False
    with kept_open():
        task = checked_task(Config(**typed_settings(arguments)))
        for topic, text in task_lines(task).items():
            print(f"{'ok':<5} {topic:<12} {text}")
        with task.opened() as env:
            for verdict, topic, text in examine(task, env):
                print(f"{verdict:<5} {topic:<12} {text}")
                if verdict == "FAIL":
                    has_failed = True
    return 1 if has_failed else 0
