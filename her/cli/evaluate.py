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
from typing import TYPE_CHECKING

from her.base.errors import InputError
from her.base.files import output_path, replacing, user_path, write_whole
from her.base.imports import name_in, require_consent_to_import, require_extra
from her.cli.flags import add_import_flags, json_object, policy_from, whole_number
from her.config.settings import MOST_EPISODES
from her.envs.playback.opengl import offscreen_backend, window_backend
from her.store.outputs import require_harmless

if TYPE_CHECKING:
    from her.agent.policy import Policy
    from her.envs.episodes import Episode
    from her.envs.spaces.layout import Layout

_EPISODES, _WATCHED_EPISODES = 100, 5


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
    add_import_flags(parser)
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

    def output(path: str | None, *suffixes: str) -> Path | None:
        if path is None:
            return None
        require_harmless(path, filter(None, [arguments.path, arguments.goals]))
        return output_path(path, *suffixes)

    record, table = output(arguments.record, ".npz"), output(arguments.csv, ".csv")
    video = output(arguments.video, ".gif", ".mp4")
    if video:
        require_extra("imageio", "video", "--video")
        if video.suffix.lower() == ".mp4":
            require_extra("imageio_ffmpeg", "video", "An MP4")
    if is_watched := bool(video or arguments.render):
        os.environ["MUJOCO_GL"] = offscreen_backend() if video else window_backend()

    from her.base.seeding import Purpose, draw_seeds, stream
    from her.envs.building.sharing import kept_open
    from her.job.playback import episodes_of, on_its_task
    from her.store.demos import demos_bytes, require_room_for
    from her.training.evaluation import means_of, measures_of

    recorded, goals, seeds = [], None, None
    with _task_output_to_stderr(), kept_open(), ExitStack() as cleanup:
        policy = _policy_naming_its_task(arguments)
        count = _WATCHED_EPISODES if is_watched and not arguments.failures_only else _EPISODES
        if arguments.goals is not None:
            from her.base.tables import read_goals

            if policy.layout.has_goal_image:
                raise InputError("--goals takes numbers, and these goals are images. Use --seed.")
            goals, seeds = read_goals(user_path(arguments.goals), policy.layout.goal_size)
            count = len(goals)
        count = arguments.episodes or count
        seeds = seeds or draw_seeds(stream(arguments.seed, Purpose.SCORING), count)
        render_mode = "rgb_array" if video else "human" if arguments.render else None
        policy, task = on_its_task(policy, arguments.goal_tolerance, render_mode)
        if record:
            require_room_for(count, task.horizon, policy.layout)
        add_row = cleanup.enter_context(_episode_table(table, policy.layout)) if table else None

        def measured(episode: "Episode") -> dict[str, float]:
            measures = measures_of(episode, task)
            if add_row:
                add_row(episode, measures)
            if record:
                recorded.append(dataclasses.replace(episode, infos=None))
            return measures

        seeds = list(islice(cycle(seeds), count))
        episodes = episodes_of(
            policy, task, seeds, goals, video, films_failures_only=arguments.failures_only
        )
        means = means_of(map(measured, cleanup.enter_context(closing(episodes))))
    if record:
        write_whole(record, demos_bytes(recorded, policy.layout))
    if arguments.json:
        named = {"env_name": policy.env_name, "env_kwargs": policy.env_kwargs}
        print(json.dumps({**named, "seed": arguments.seed, "episodes": count, **means}))
    else:
        distance = (
            f", final distance {means['final_distance']:.3g}" if "final_distance" in means else ""
        )
        print(
            f"{policy.env_name}: success rate {means['success_rate']:.3f} over {count} episodes "
            f"({means['success_any']:.3f} at any step, mean return {means['mean_return']:.2f}"
            f"{distance})"
        )
        if arguments.env_kwargs is not None:
            print(f"The task's arguments were {json.dumps(policy.env_kwargs)}.")
    return 0


def _policy_naming_its_task(arguments: argparse.Namespace) -> "Policy":
    """With the flags' task in place of the stored one, where they give one."""
    from her.envs.building.make import announce_current_id

    name = arguments.env_name and announce_current_id(arguments.env_name)
    policy = policy_from(arguments, name)
    if not name:
        require_consent_to_import("--env-name", [policy.env_name], arguments.allow_import)
    if (wrappers := arguments.env_wrappers) is None:
        wrappers = policy.env_wrappers
        require_consent_to_import("--env-wrappers", wrappers, arguments.allow_import)
    kwargs = policy.env_kwargs | (arguments.env_kwargs or {})
    if name and name_in(name) != name_in(policy.env_name) and arguments.env_kwargs is not None:
        kwargs = arguments.env_kwargs  # the stored ones are another task's
    return dataclasses.replace(
        policy,
        env_name=name or announce_current_id(policy.env_name),
        env_kwargs=kwargs,
        env_wrappers=tuple(wrappers),
    )


@contextmanager
def _episode_table(path: Path, layout: "Layout") -> Iterator[Callable[..., None]]:
    def write(cells: Iterable[object]) -> None:
        file.write(f"{','.join(map(str, cells))}\n".encode())

    def add_row(episode: "Episode", measures: dict[str, float]) -> None:
        outcome = (int(measures["success_rate"]), measures["mean_return"], len(episode))
        goal = episode.states[0, layout.desired][is_number].tolist()
        write([episode.seed, *goal, *outcome, measures.get("final_distance", "")])

    is_number = ~layout.is_image[layout.desired]
    with replacing(path) as file:
        goals = (f"goal_{entry}" for entry in range(is_number.sum()))
        write(["seed", *goals, "success", "return", "length", "final_distance"])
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
