"""Evaluate a trained policy on fresh episodes."""

import argparse
import ctypes
import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any

from her.api.evaluation import EPISODES, WATCHED_EPISODES, Request, Scores, scores_for
from her.cli.flags import add_loading_flags, json_object, loading_options, whole_number

_PASSED_ON = (
    *("episodes", "seed", "env_kwargs", "env_wrappers", "goal_tolerance", "goals", "sweep"),
    *("figure", "csv", "record", "video", "render", "failures_only"),
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", help="A policy file, or a run folder.")
    parser.add_argument(
        "--episodes",
        type=whole_number(1),
        metavar="N",
        help=f"The number of episodes. The default is {EPISODES}, one for each row of --goals, "
        f"or {WATCHED_EPISODES} with --video or --render.",
    )
    parser.add_argument(
        "--seed", type=whole_number(0), default=0, metavar="S", help="The seed of the episodes."
    )
    parser.add_argument("--json", action="store_true", help="Print the means as one JSON object.")
    parser.add_argument("--env-name", metavar="ID", help="Evaluate on this task.")
    parser.add_argument(
        "--env-kwargs",
        type=json_object,
        metavar="JSON",
        help="Change these of the task's arguments.",
    )
    parser.add_argument(
        "--env-wrappers", nargs="*", metavar="MODULE:NAME", help="Replace the task's wrappers."
    )
    parser.add_argument(
        "--goal-tolerance", nargs="+", type=float, metavar="X", help="Replace the goal tolerance."
    )
    add_loading_flags(parser)
    parser.add_argument(
        "--goals", metavar="FILE", help="Evaluate on these goals, or replay these rows of --csv."
    )
    parser.add_argument(
        "--sweep",
        type=json_object,
        metavar="JSON",
        help="""Evaluate on a grid of the task's arguments, as in '{"mass": [0.1, 1]}'.""",
    )
    parser.add_argument(
        "--figure", metavar="FILE", help="Draw the sweep's heat map, as .png, .pdf or .svg."
    )
    parser.add_argument("--csv", metavar="FILE", help="Write a row for each episode.")
    parser.add_argument("--record", metavar="FILE", help="Save the episodes as demonstrations.")
    shown = parser.add_mutually_exclusive_group()
    shown.add_argument("--video", metavar="FILE", help="Film the episodes, as .gif or .mp4.")
    shown.add_argument("--render", action="store_true", help="Show the episodes in a window.")
    parser.add_argument(
        "--failures-only", action="store_true", help="With --video, film only the failures."
    )


def run(arguments: argparse.Namespace) -> int:
    options = {name: getattr(arguments, name) for name in _PASSED_ON} | loading_options(arguments)
    request = Request(policy=arguments.path, env=arguments.env_name, **options)
    with _task_output_to_stderr():
        scores = scores_for(request, with_rows=False)
    if arguments.json:
        print(json.dumps(_as_json(scores, arguments.seed)))
    elif scores.sweep:
        print(f"{scores.title}\n{scores.sweep.table(scores.success_rates)}")
    else:
        print(_as_a_sentence(scores))
        if arguments.env_kwargs is not None:
            print(f"The task's arguments were {json.dumps(scores.policy.env_kwargs)}.")
    return 0


def _as_json(scores: Scores, seed: int) -> dict[str, Any]:
    about = {
        "env_name": scores.policy.env_name,
        "env_kwargs": scores.policy.env_kwargs,
        "seed": seed,
        "episodes": scores.n_episodes,
    }
    if not scores.sweep:
        return about | scores.means[0]
    pairs = zip(scores.sweep.cells(), scores.means, strict=True)
    return about | {"cells": [{"options": options, **means} for options, means in pairs]}


def _as_a_sentence(scores: Scores) -> str:
    (means,) = scores.means
    details = f"{means['success_any']:.3f} at any step, mean return {means['mean_return']:.2f}"
    if "final_distance" in means:
        details += f", final distance {means['final_distance']:.3g}"
    success = f"success rate {means['success_rate']:.3f} over {scores.n_episodes} episodes"
    return f"{scores.policy.env_name}: {success} ({details})"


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
