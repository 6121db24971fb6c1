"""Evaluate a trained policy on fresh episodes."""

import argparse
import csv
import ctypes
import dataclasses
import io
import json
import os
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager, redirect_stdout
from itertools import chain, cycle, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from her.analysis.sweep import Sweep, text_of
from her.base.errors import InputError
from her.base.files import output_path, user_path, write_whole
from her.base.imports import name_in, require_consent_to_import, require_extra
from her.cli.flags import add_loading_flags, json_object, policy_from, whole_number
from her.config.settings import MOST_EPISODES
from her.envs.playback.opengl import offscreen_backend, window_backend
from her.store.outputs import require_harmless

if TYPE_CHECKING:
    from her.agent.policy import Policy
    from her.base.arrays import Array
    from her.envs.episodes import Episode
    from her.envs.spaces.layout import Layout
    from her.envs.task import Task

_EPISODES = 100
_WATCHED_EPISODES = 5


class _Outputs(NamedTuple):
    """The files that the flags ask for."""

    record: Path | None
    table: Path | None
    video: Path | None
    figure: Path | None


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", help="A policy file, or a run folder.")
    parser.add_argument(
        "--episodes",
        type=whole_number(1),
        metavar="N",
        help=f"The number of episodes. The default is {_EPISODES}, one for each row of --goals, "
        f"or {_WATCHED_EPISODES} with --video or --render.",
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
    sweep = None if arguments.sweep is None else Sweep(arguments.sweep)
    _refuse_unfit_flags(arguments, sweep)
    outputs = _Outputs(
        record=_checked_output(arguments, arguments.record, ".npz"),
        table=_checked_output(arguments, arguments.csv, ".csv"),
        video=_checked_output(arguments, arguments.video, ".gif", ".mp4"),
        figure=_checked_output(arguments, arguments.figure, ".png", ".pdf", ".svg"),
    )
    # MuJoCo reads MUJOCO_GL as it is imported, so this comes before the imports below.
    render_mode = _prepare_rendering(outputs.video, arguments.render)

    from her.envs.building.sharing import kept_open
    from her.job.playback import episodes_of
    from her.store.demos import demos_bytes, require_room_for
    from her.training.evaluation import means_of, measures_of, row_of

    recorded = []
    rows = []

    def measured(episode: "Episode", task: "Task", options: dict[str, Any]) -> dict[str, float]:
        if outputs.table:
            named = {f"option_{name}": text_of(value) for name, value in options.items()}
            rows.append(named | row_of(episode, task))
        if outputs.record:
            recorded.append(dataclasses.replace(episode, infos=None))
        return measures_of(episode, task)

    cells = sweep.cells() if sweep else [{}]
    means = []
    with _task_output_to_stderr(), kept_open():
        stored = _policy_naming_its_task(arguments)
        goals, seeds = _goals_and_seeds(arguments, stored.layout)
        # All tasks are built first, so that a wrong value shows before any episode.
        fitted = [_on_task_with(options, stored, arguments, render_mode) for options in cells]
        for options, (policy, task) in zip(cells, fitted, strict=True):
            if outputs.record:
                require_room_for(len(seeds), task.horizon, policy.layout)
            only_failures = arguments.failures_only
            episodes = episodes_of(
                policy, task, seeds, goals, outputs.video, films_failures_only=only_failures
            )
            with closing(episodes):
                means.append(means_of(measured(episode, task, options) for episode in episodes))
    if outputs.table:
        write_whole(outputs.table, _csv_bytes(rows))
    if outputs.record:
        write_whole(outputs.record, demos_bytes(recorded, policy.layout))
    if sweep:
        _report_sweep(arguments, stored, sweep, len(seeds), means, outputs.figure)
    else:
        _print_means(arguments, stored, len(seeds), means[0])
    return 0


def _refuse_unfit_flags(arguments: argparse.Namespace, sweep: Sweep | None) -> None:
    if (arguments.episodes or 0) > MOST_EPISODES:
        raise InputError(f"--episodes must be at most {MOST_EPISODES}, not {arguments.episodes}.")
    if arguments.failures_only and not arguments.video:
        raise InputError("--failures-only chooses what to film, so it needs --video.")
    if not sweep:
        if arguments.figure:
            raise InputError("--figure draws a sweep, so it needs --sweep.")
        return
    if len(sweep) * (arguments.episodes or _EPISODES) > MOST_EPISODES:
        raise InputError(
            f"The {len(sweep):,} cells of --sweep may have {MOST_EPISODES:,} episodes in all. "
            "Give fewer values, or lower --episodes."
        )
    for flag in ("record", "video"):
        if getattr(arguments, flag):
            raise InputError(f"--{flag} is for one task. Give --env-kwargs in place of --sweep.")
    twice = sorted(sweep.values.keys() & (arguments.env_kwargs or {}).keys())
    if twice:
        raise InputError(f"Both --sweep and --env-kwargs give {twice[0]!r}. Drop it from one.")


def _on_task_with(
    options: dict[str, Any],
    policy: "Policy",
    arguments: argparse.Namespace,
    render_mode: str | None,
) -> tuple["Policy", "Task"]:
    from her.job.playback import on_its_task

    changed = dataclasses.replace(policy, env_kwargs=policy.env_kwargs | options)
    try:
        return on_its_task(changed, arguments.goal_tolerance, render_mode)
    except InputError as error:
        if not options:
            raise
        raise InputError(f"In the cell {json.dumps(options)} of --sweep: {error}") from error


def _checked_output(arguments: argparse.Namespace, path: str | None, *suffixes: str) -> Path | None:
    if path is None:
        return None
    inputs = [given for given in (arguments.path, arguments.goals) if given]
    require_harmless(path, inputs)
    return output_path(path, *suffixes)


def _prepare_rendering(video: Path | None, in_window: bool) -> str | None:
    """Choose MuJoCo's OpenGL backend, and return the task's render mode."""
    if video:
        require_extra("imageio", "video", "--video")
        if video.suffix.lower() == ".mp4":
            require_extra("imageio_ffmpeg", "video", "An MP4")
        os.environ["MUJOCO_GL"] = offscreen_backend()
        return "rgb_array"
    if in_window:
        os.environ["MUJOCO_GL"] = window_backend()
        return "human"
    return None


def _goals_and_seeds(
    arguments: argparse.Namespace, layout: "Layout"
) -> tuple["Array | None", list[int]]:
    """The goals of --goals, if any, and a reset seed for each episode."""
    from her.base.seeding import Purpose, draw_seeds, stream

    goals = None
    seeds = None
    if arguments.goals is not None:
        from her.base.tables import read_goals

        if layout.has_goal_image:
            raise InputError("--goals takes numbers, and these goals are images. Use --seed.")
        goals, seeds = read_goals(user_path(arguments.goals), layout.goal_size)
        default_count = len(goals)
    elif (arguments.video or arguments.render) and not arguments.failures_only:
        default_count = _WATCHED_EPISODES
    else:
        default_count = _EPISODES
    count = arguments.episodes or default_count
    if not seeds:
        seeds = draw_seeds(stream(arguments.seed, Purpose.SCORING), count)
    return goals, list(islice(cycle(seeds), count))


def _print_means(
    arguments: argparse.Namespace, policy: "Policy", count: int, means: dict[str, float]
) -> None:
    if arguments.json:
        print(json.dumps(_described(arguments, policy, count) | means))
        return
    details = f"{means['success_any']:.3f} at any step, mean return {means['mean_return']:.2f}"
    if "final_distance" in means:
        details += f", final distance {means['final_distance']:.3g}"
    success = f"success rate {means['success_rate']:.3f} over {count} episodes"
    print(f"{policy.env_name}: {success} ({details})")
    if arguments.env_kwargs is not None:
        print(f"The task's arguments were {json.dumps(policy.env_kwargs)}.")


def _report_sweep(
    arguments: argparse.Namespace,
    policy: "Policy",
    sweep: Sweep,
    count: int,
    means: list[dict[str, float]],
    figure: Path | None,
) -> None:
    rates = [of_cell["success_rate"] for of_cell in means]
    title = f"{name_in(policy.env_name)}: success rates over {count} episodes each"
    if arguments.json:
        pairs = zip(sweep.cells(), means, strict=True)
        cells = [{"options": options, **of_cell} for options, of_cell in pairs]
        print(json.dumps(_described(arguments, policy, count) | {"cells": cells}))
    else:
        print(f"{title}\n{sweep.table(rates)}")
    if figure:
        from her.analysis.plotting import save_figure

        save_figure(sweep.heat_map(rates, title), figure)


def _described(arguments: argparse.Namespace, policy: "Policy", count: int) -> dict[str, Any]:
    task = {"env_name": policy.env_name, "env_kwargs": policy.env_kwargs}
    return task | {"seed": arguments.seed, "episodes": count}


def _policy_naming_its_task(arguments: argparse.Namespace) -> "Policy":
    """Load the policy, with the task that the flags give in place of the stored one."""
    from her.envs.building.make import announce_current_id

    name = arguments.env_name and announce_current_id(arguments.env_name)
    policy = policy_from(arguments, name)
    if not name:
        require_consent_to_import("--env-name", [policy.env_name], arguments.allow_import)
    wrappers = arguments.env_wrappers
    if wrappers is None:
        wrappers = policy.env_wrappers
        require_consent_to_import("--env-wrappers", wrappers, arguments.allow_import)
    kwargs = policy.env_kwargs | (arguments.env_kwargs or {})
    is_another_task = name and name_in(name) != name_in(policy.env_name)
    if is_another_task and arguments.env_kwargs is not None:
        kwargs = arguments.env_kwargs  # The stored arguments belong to the stored task.
    return dataclasses.replace(
        policy,
        env_name=name or announce_current_id(policy.env_name),
        env_kwargs=kwargs,
        env_wrappers=tuple(wrappers),
    )


def _csv_bytes(rows: list[dict[str, Any]]) -> bytes:
    """A number that an episode lacks leaves its cell empty."""
    text = io.StringIO()
    writer = csv.DictWriter(text, [*dict.fromkeys(chain(*rows))], lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue().encode()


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
