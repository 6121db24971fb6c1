"""Score a run folder or a policy file on fresh episodes."""

import argparse
import ctypes
import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout

from her.commands.flags import json_object, whole_number
from her.envs.ids import require_consent_to_import


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", help="a policy file, or a run folder for its latest policy")
    parser.add_argument(
        "--episodes", type=whole_number(1), default=100, metavar="N", help="(default: 100)"
    )
    parser.add_argument(
        "--seed", type=whole_number(0), default=0, metavar="S", help="picks them (default: 0)"
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument("--env-name", metavar="ID", help="the task, in place of the stored one")
    parser.add_argument(
        "--env-kwargs", type=json_object, metavar="JSON", help="in place of the stored ones"
    )
    parser.add_argument(
        "--allow-import", action="store_true", help="import the module that the policy names"
    )


def run(arguments: argparse.Namespace) -> int:
    from her.envs.make import announce_current_id
    from her.evaluation import score_policy
    from her.policy_file import load_policy

    policy = load_policy(arguments.path)
    if arguments.env_name is None:
        require_consent_to_import(policy.env_name, None, arguments.allow_import)
    env_name = announce_current_id(arguments.env_name or policy.env_name)
    env_kwargs = policy.env_kwargs if arguments.env_kwargs is None else arguments.env_kwargs
    with _task_output_to_stderr():
        score = score_policy(policy, env_name, env_kwargs, arguments.episodes, arguments.seed)
    if arguments.json:
        print(json.dumps({"env_name": env_name, "seed": arguments.seed, **score._asdict()}))
    else:
        print(
            f"{env_name}: success rate {score.success_rate:.3f} over {score.episodes} episodes "
            f"({score.success_any:.3f} at any step, mean return {score.mean_return:.2f})"
        )
    return 0


@contextmanager
def _task_output_to_stderr() -> Iterator[None]:
    """Simulators print from C too, which would spoil the JSON."""
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        ctypes.CDLL(None).fflush(None)
        os.dup2(saved, 1)
        os.close(saved)
