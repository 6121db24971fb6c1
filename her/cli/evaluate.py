"""Score a run folder or a policy file on fresh episodes."""

import argparse
import ctypes
import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout

from her.base.files import output_path, write_whole
from her.base.imports import require_consent_to_import, require_extra
from her.cli.flags import json_object, whole_number
from her.envs.opengl import offscreen_backend, window_backend

_EPISODES, _WATCHED_EPISODES = 100, 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", help="a policy file, or a run folder for its latest policy")
    parser.add_argument(
        "--episodes",
        type=whole_number(1),
        metavar="N",
        help=f"(default: {_EPISODES}, or {_WATCHED_EPISODES} to watch)",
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
    parser.add_argument("--record", metavar="FILE", help="keep the episodes as demos, in an .npz")
    shown = parser.add_mutually_exclusive_group()
    shown.add_argument("--video", metavar="FILE", help="film the episodes, as .gif or .mp4")
    shown.add_argument("--render", action="store_true", help="show the episodes in a window")


def run(arguments: argparse.Namespace) -> int:
    record = None if arguments.record is None else output_path(arguments.record, ".npz")
    video = None if arguments.video is None else output_path(arguments.video, ".gif", ".mp4")
    if video:
        require_extra("imageio", "video", "--video")
        if video.suffix.lower() == ".mp4":
            require_extra("imageio_ffmpeg", "video", "An MP4")
    if is_watched := bool(video or arguments.render):
        os.environ["MUJOCO_GL"] = offscreen_backend() if video else window_backend()

    from her.envs.make import announce_current_id
    from her.job.playback import play_stored_policy
    from her.store.demos import demos_bytes
    from her.store.policy_file import load_policy
    from her.training.evaluation import Score

    count = arguments.episodes or (_WATCHED_EPISODES if is_watched else _EPISODES)
    with _task_output_to_stderr():
        env_name = arguments.env_name and announce_current_id(arguments.env_name)
        policy = load_policy(arguments.path, env_name, arguments.env_kwargs)
        if not env_name:
            require_consent_to_import("--env-name", policy.env_name, None, arguments.allow_import)
            env_name = announce_current_id(policy.env_name)
        env_kwargs = policy.env_kwargs if arguments.env_kwargs is None else arguments.env_kwargs
        episodes = play_stored_policy(
            policy,
            env_name,
            env_kwargs,
            count,
            arguments.seed,
            video=video,
            window=arguments.render,
        )
    if record:
        write_whole(record, demos_bytes(episodes, policy.layout))
    score = Score.of(episodes)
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
