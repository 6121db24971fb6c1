"""Whether a task suits HER, and what it should declare."""

from collections.abc import Iterator
from typing import Any

from her.base.callers import called, in_callers_words
from her.base.errors import InputError, did_you_mean
from her.config.settings import TASK_SETTINGS, Config, by_field_name
from her.envs.building.sharing import kept_open
from her.envs.checks.thorough import Finding, examine
from her.job.summary import task_lines
from her.job.task_facts import checked_task

_SETTINGS = (*TASK_SETTINGS[1:], "single_instance")


def check(env: Any, *, verbose: bool = True, **settings: Any) -> list[Finding]:
    """Do what `her check` does, and return its findings as (verdict, topic, text).

    `env` is whatever `her.Agent` takes, and the settings are those that describe a task. A verdict
    of FAIL raises `InputError`. It holds actions near their bounds, so use a simulator.
    """
    with called(task_argument="env", is_quiet=not verbose):
        settings = by_field_name(settings)
        for name in settings.keys() - {*_SETTINGS}:
            raise InputError(f"check takes no {name}.{did_you_mean(name, _SETTINGS)}")
        findings = []
        for finding in findings_about(Config(env_name=env, **settings)):
            findings.append(finding)
            if verbose:
                print(line_of(finding))
        failures = [text for verdict, _, text in findings if verdict == "FAIL"]
        if failures:
            raise InputError(" ".join(failures))
    return findings


def findings_about(config: Config) -> Iterator[Finding]:
    with kept_open():
        task = checked_task(config)
        for topic, text in task_lines(task).items():
            yield Finding("ok", topic, text)
        with task.opened() as env:
            for finding in examine(task, env):
                yield finding._replace(text=in_callers_words(finding.text))


def line_of(finding: Finding) -> str:
    return f"{finding.verdict:<5} {finding.topic:<12} {finding.text}"
