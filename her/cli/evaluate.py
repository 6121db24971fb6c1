"""Evaluate a trained policy on fresh episodes."""

import argparse
import ctypes
import dataclasses
import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, redirect_stdout
from itertools import cycle, islice
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from her.base.errors import InputError
from her.base.files import output_path, replacing, user_path, write_whole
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

_EPISODES = 100
_WATCHED_EPISODES = 5


class _Outputs(NamedTuple):
    """The files that the flags ask for."""

    record: Path | None
    table: Path | None
    video: Path | None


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
    parser.add_argument("--csv", metavar="FILE", help="Write a row for each episode.")
    parser.add_argument("--record", metavar="FILE", help="Save the episodes as demonstrations.")
    shown = parser.add_mutually_exclusive_group()
    shown.add_argument("--video", metavar="FILE", help="Film the episodes, as .gif or .mp4.")
    shown.add_argument("--render", action="store_true", help="Show the episodes in a window.")
    parser.add_argument(
        "--failures-only", action="store_true", help="With --video, film only the failures."
    )


def run(arguments: argparse.Namespace) -> int:
    if (arguments.episodes or 0) > MOST_EPISODES:
        raise InputError(f"--episodes must be at most {MOST_EPISODES}, not {arguments.episodes}.")
    if arguments.failures_only and not arguments.video:
        raise InputError("--failures-only chooses what to film, so it needs --video.")
    outputs = _Outputs(
        record=_checked_output(arguments, arguments.record, ".npz"),
        table=_checked_output(arguments, arguments.csv, ".csv"),
        video=_checked_output(arguments, arguments.video, ".gif", ".mp4"),
    )
    # MuJoCo reads MUJOCO_GL as it is imported, so this comes before the imports below.
    render_mode = _prepare_rendering(outputs.video, arguments.render)

    from her.envs.building.sharing import kept_open
    from her.job.playback import episodes_of, on_its_task
    from her.store.demos import demos_bytes, require_room_for
    from her.training.evaluation import means_of, measures_of

    recorded = []
    with _task_output_to_stderr(), kept_open(), ExitStack() as cleanup:
        policy = _policy_naming_its_task(arguments)
        goals, seeds = _goals_and_seeds(arguments, policy.layout)
        policy, task = on_its_task(policy, arguments.goal_tolerance, render_mode)
        if outputs.record:
            require_room_for(len(seeds), task.horizon, policy.layout)
        add_row = None
        if outputs.table:
            add_row = cleanup.enter_context(_episode_table(outputs.table, policy.layout))

        def measured(episode: "Episode") -> dict[str, float]:
            measures = measures_of(episode, task)
            if add_row:
                add_row(episode, measures)
            if outputs.record:
                recorded.append(dataclasses.replace(episode, infos=None))
            return measures

        episodes = episodes_of(
            policy, task, seeds, goals, outputs.video, films_failures_only=arguments.failures_only
        )
        cleanup.enter_context(closing(episodes))
        means = means_of(map(measured, episodes))
    if outputs.record:
        write_whole(outputs.record, demos_bytes(recorded, policy.layout))
    _print_means(arguments, policy, len(seeds), means)
    return 0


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
        task = {"env_name": policy.env_name, "env_kwargs": policy.env_kwargs}
        print(json.dumps({**task, "seed": arguments.seed, "episodes": count, **means}))
        return
    details = f"{means['success_any']:.3f} at any step, mean return {means['mean_return']:.2f}"
    if "final_distance" in means:
        details += f", final distance {means['final_distance']:.3g}"
    success = f"success rate {means['success_rate']:.3f} over {count} episodes"
    print(f"{policy.env_name}: {success} ({details})")
    if arguments.env_kwargs is not None:
        print(f"The task's arguments were {json.dumps(policy.env_kwargs)}.")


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


@contextmanager
def _episode_table(path: Path, layout: "Layout") -> Iterator[Callable[..., None]]:
    """Yield a function that adds an episode's row to the file of --csv."""
    is_number = ~layout.is_image[layout.desired]
    with replacing(path) as file:

        def write(cells: Iterable[object]) -> None:
            line = ",".join(map(str, cells))
            file.write(f"{line}\n".encode())

        def add_row(episode: "Episode", measures: dict[str, float]) -> None:
            goal = episode.states[0, layout.desired][is_number].tolist()
            success = int(measures["success_rate"])
            distance = measures.get("final_distance", "")
            write([episode.seed, *goal, success, measures["mean_return"], len(episode), distance])

        goal_columns = [f"goal_{entry}" for entry in range(is_number.sum())]
        write(["seed", *goal_columns, "success", "return", "length", "final_distance"])
        yield add_row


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
