"""Evaluates a trained policy on fresh episodes. Simulators are imported late, see `_roll_out`."""

import dataclasses
import json
import os
from collections.abc import Iterable, Mapping
from contextlib import closing, suppress
from csv import DictWriter
from io import StringIO
from itertools import chain, cycle, islice
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeGuard

from her.analysis.sweep import Sweep, text_of
from her.base.callers import called
from her.base.consent import require_consent_to_import
from her.base.errors import InputError, did_you_mean
from her.base.files import PathLike, output_path, user_path, write_whole
from her.base.imports import is_environment, name_in, require_extra
from her.config.settings import MOST_EPISODES, Config
from her.envs.playback.opengl import offscreen_backend, window_backend
from her.store.outputs import require_harmless

if TYPE_CHECKING:
    import pandas as pd

    from her.agent.policy import Policy
    from her.base.arrays import Array
    from her.envs.episodes import Episode
    from her.envs.spaces.layout import Layout
    from her.envs.task import Task

EPISODES = 100
WATCHED_EPISODES = 5
_SUFFIXES = {
    "record": (".npz",),
    "csv": (".csv",),
    "video": (".gif", ".mp4"),
    "figure": (".png", ".pdf", ".svg"),
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Request:
    """The arguments of `evaluate`, which are the flags of `her eval`."""

    policy: "Policy | PathLike"
    env: Any = None
    episodes: int | None = None
    seed: int = 0
    env_kwargs: Mapping[str, Any] | None = None
    env_wrappers: Iterable[Any] | None = None
    goal_tolerance: Any = None
    goals: Any = None
    sweep: Mapping[str, Any] | None = None
    figure: PathLike | None = None
    csv: PathLike | None = None
    record: PathLike | None = None
    video: PathLike | None = None
    render: bool = False
    failures_only: bool = False
    allow_import: bool = False
    plugins: Iterable[Any] = ()
    waypoints: bool = True


class Scores(NamedTuple):
    policy: "Policy"  # It names the task that it was evaluated on.
    n_episodes: int  # in each cell
    means: list[dict[str, float]]  # for each cell of the sweep, or for the one task
    rows: list[dict[str, Any]]  # for each episode, if they were asked for
    sweep: Sweep | None

    @property
    def title(self) -> str:
        task = name_in(self.policy.env_name)
        return f"{task}: success rates over {self.n_episodes} episodes each"

    @property
    def success_rates(self) -> list[float]:
        return [of_cell["success_rate"] for of_cell in self.means]


def evaluate(
    policy: "Policy | PathLike", env: Any = None, episodes: int | None = None, **options: Any
) -> "pd.DataFrame":
    """Do what `her eval` does, and return a table with a row for each episode.

    `policy` is a policy, a policy file or a run folder. `env` is whatever `her.Agent` takes, and
    replaces the task that the policy names. There are 100 episodes by default, 5 in a film, and one
    for each of `goals`. The table has the columns of `her eval --csv`, among them `success`.

    The options are the command's flags: `seed`, `env_kwargs`, `env_wrappers`, `goal_tolerance`,
    `goals` (a file, or an array with a row for each), `sweep`, `figure`, `csv`, `record`, `video`,
    `render`, `failures_only`, `allow_import`, `plugins` and `waypoints`.
    """
    return table_of(request_for(policy, env, episodes, options))


def request_for(policy: Any, env: Any, episodes: int | None, options: dict[str, Any]) -> Request:
    known = [field.name for field in dataclasses.fields(Request)]
    for name in options.keys() - {*known}:
        raise InputError(f"evaluate takes no {name}.{did_you_mean(name, known)}")
    return Request(policy=policy, env=env, episodes=episodes, **options)


def table_of(request: Request, task: "Task | None" = None) -> "pd.DataFrame":
    import pandas as pd

    with called(task_argument="env"):
        return pd.DataFrame(scores_for(request, with_rows=True, task=task).rows)


def scores_for(request: Request, *, with_rows: bool, task: "Task | None" = None) -> Scores:
    """Evaluate, and write the files that are asked for. A `task` is the policy's, and open."""
    sweep = None if request.sweep is None else Sweep(request.sweep)
    _refuse_unfit_options(request, sweep)
    outputs = _checked_outputs(request)
    render_mode = _prepare_rendering(outputs.get("video"), request.render)
    scores = _roll_out(request, sweep, outputs, render_mode, task, with_rows or "csv" in outputs)
    if "csv" in outputs:
        write_whole(outputs["csv"], _csv_bytes(scores.rows))
    if sweep and "figure" in outputs:
        from her.analysis.plotting import save_figure

        save_figure(sweep.heat_map(scores.success_rates, scores.title), outputs["figure"])
    return scores


def _roll_out(
    request: Request,
    sweep: Sweep | None,
    outputs: dict[str, Path],
    render_mode: str | None,
    own_task: "Task | None",
    with_rows: bool,
) -> Scores:
    # MuJoCo reads MUJOCO_GL as it is imported, so these come only now.
    from her.envs.building.sharing import kept_open
    from her.job.playback import episodes_of
    from her.job.resources import compute_settings
    from her.store.demos import demos_bytes, require_room_for
    from her.training.evaluation import means_of, measures_of, row_of

    recorded = []
    rows = []

    def measured(episode: "Episode", task: "Task", options: dict[str, Any]) -> dict[str, float]:
        if with_rows:
            named = {f"option_{name}": value for name, value in options.items()}
            rows.append(named | row_of(episode, task))
        if "record" in outputs:
            recorded.append(dataclasses.replace(episode, infos=None))
        return measures_of(episode, task)

    cells = sweep.cells() if sweep else [{}]
    means = []
    # Several threads gain nothing on one observation, and wait for each other on a busy machine.
    with kept_open(), compute_settings(threads=1):
        stored = _policy_naming_its_task(request)
        goals, seeds = _goals_and_seeds(request, stored.layout)
        # All tasks are built first, so that a wrong value shows before any episode.
        fitted = [
            (stored, own_task) if own_task else _on_task_with(cell, stored, request, render_mode)
            for cell in cells
        ]
        for options, (policy, task) in zip(cells, fitted, strict=True):
            if "record" in outputs:
                require_room_for(len(seeds), task.horizon, policy.layout)
            video = outputs.get("video")
            only_failures = request.failures_only
            played = episodes_of(
                policy, task, seeds, goals, video, films_failures_only=only_failures
            )
            with closing(played):
                means.append(means_of(measured(episode, task, options) for episode in played))
    if "record" in outputs:
        write_whole(outputs["record"], demos_bytes(recorded, policy.layout))
    return Scores(stored, len(seeds), means, rows, sweep)


def _refuse_unfit_options(request: Request, sweep: Sweep | None) -> None:
    episodes = EPISODES if request.episodes is None else request.episodes
    for flag, number, least in (("--episodes", episodes, 1), ("--seed", request.seed, 0)):
        if not isinstance(number, Integral) or int(number) < least:
            raise InputError(f"{flag} takes a whole number from {least} up, not {number!r}.")
    if episodes > MOST_EPISODES:
        raise InputError(f"--episodes must be at most {MOST_EPISODES}, not {episodes}.")
    if request.failures_only and not request.video:
        raise InputError("--failures-only chooses what to film, so it needs --video.")
    if request.video and request.render:
        raise InputError("Give --video or --render, not both.")
    if not sweep:
        if request.figure:
            raise InputError("--figure draws a sweep, so it needs --sweep.")
        return
    if len(sweep) * episodes > MOST_EPISODES:
        raise InputError(
            f"The {len(sweep):,} cells of --sweep may have {MOST_EPISODES:,} episodes in all. "
            "Give fewer values, or lower --episodes."
        )
    for flag in ("record", "video"):
        if getattr(request, flag):
            raise InputError(f"--{flag} is for one task. Give --env-kwargs in place of --sweep.")
    twice = sorted(sweep.values.keys() & (request.env_kwargs or {}).keys())
    if twice:
        raise InputError(f"Both --sweep and --env-kwargs give {twice[0]!r}. Drop it from one.")


def _on_task_with(
    options: dict[str, Any], policy: "Policy", request: Request, render_mode: str | None
) -> tuple["Policy", "Task"]:
    from her.job.playback import on_its_task

    changed = dataclasses.replace(policy, env_kwargs=policy.env_kwargs | options)
    try:
        return on_its_task(changed, request.goal_tolerance, render_mode)
    except InputError as error:
        if not options:
            raise
        raise InputError(f"In the cell {json.dumps(options)} of --sweep: {error}") from error


def _checked_outputs(request: Request) -> dict[str, Path]:
    inputs = [given for given in (request.policy, request.goals) if _is_a_path(given)]
    outputs = {}
    for name, suffixes in _SUFFIXES.items():
        path = getattr(request, name)
        if path is not None:
            require_harmless(path, inputs)
            outputs[name] = output_path(path, *suffixes)
    return outputs


def _is_a_path(given: Any) -> TypeGuard[PathLike]:
    return isinstance(given, str | os.PathLike)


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


def _goals_and_seeds(request: Request, layout: "Layout") -> tuple["Array | None", list[int]]:
    """The goals that were given, if any, and a reset seed for each episode."""
    from her.base.seeding import Purpose, draw_seeds, stream

    goals = None
    seeds = None
    if request.goals is not None:
        if layout.has_goal_image:
            raise InputError("--goals takes numbers, and these goals are images. Use --seed.")
        goals, seeds = _goals_in(request.goals, layout.goal_size)
        default_count = len(goals)
    elif (request.video or request.render) and not request.failures_only:
        default_count = WATCHED_EPISODES
    else:
        default_count = EPISODES
    count = request.episodes or default_count
    if not seeds:
        seeds = draw_seeds(stream(request.seed, Purpose.SCORING), count)
    return goals, list(islice(cycle(seeds), count))


def _goals_in(given: Any, size: int) -> tuple["Array", list[int] | None]:
    import numpy as np

    from her.base.tables import read_goals

    if _is_a_path(given):
        return read_goals(user_path(given), size)
    with suppress(TypeError, ValueError):
        goals = np.array(given, float, ndmin=2)
        if goals.size and goals.shape[1:] == (size,) and np.isfinite(goals).all():
            return goals, None
    raise InputError(f"--goals takes a file, or finite numbers of the shape (goals, {size}).")


def _policy_naming_its_task(request: Request) -> "Policy":
    """The policy, with the task that was given in place of its own."""
    from her.envs.building.make import announce_current_id
    from her.training.trained import as_a_policy

    given = Config(
        env_name=Config.env_name if request.env is None else request.env,
        env_kwargs=request.env_kwargs or {},  # type: ignore[arg-type]
        env_wrappers=tuple(request.env_wrappers or ()),
    )
    name = None if request.env is None else announce_current_id(given.env_name)
    policy = as_a_policy(
        request.policy,
        env_name=name,
        env_kwargs=given.env_kwargs,
        allow_import=request.allow_import,
        plugins=request.plugins,
        waypoints=request.waypoints,
    )
    wrappers = policy.env_wrappers if request.env_wrappers is None else given.env_wrappers
    if not name:
        require_consent_to_import("--env-name", [policy.env_name], request.allow_import)
    if request.env_wrappers is None:
        require_consent_to_import("--env-wrappers", wrappers, request.allow_import)
    kwargs = policy.env_kwargs | given.env_kwargs
    is_another_task = name and name_in(name) != name_in(policy.env_name)
    if (is_another_task and request.env_kwargs is not None) or is_environment(request.env):
        kwargs = given.env_kwargs  # The stored arguments belong to the stored task.
    return dataclasses.replace(
        policy,
        env_name=name or announce_current_id(policy.env_name),
        env_kwargs=kwargs,
        env_wrappers=wrappers,
    )


def _csv_bytes(rows: list[dict[str, Any]]) -> bytes:
    """A number that an episode lacks leaves its cell empty."""
    text = StringIO()
    writer = DictWriter(text, [*dict.fromkeys(chain(*rows))], lineterminator="\n")
    writer.writeheader()
    for row in rows:
        options = {name: text_of(row[name]) for name in row if name.startswith("option_")}
        writer.writerow(row | options)
    return text.getvalue().encode()
