"""Each interface that users call, on a small and on a large input."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import her
from benchmarks import release
from benchmarks.timing import Subject, heading, interleave, report
from her.agent.policy import Policy

_POLICIES = release.ROOT / "experiments/policies"
_RESULTS = release.ROOT / "experiments/results"
_STUDIES = release.ROOT / "experiments/studies"
_LAUNCHES_PER_ROUND = 1 / 5
_CALLS = 200


def commands(rounds: int) -> None:
    heading("Commands, from launch to exit")
    with release.checkout() as old, tempfile.TemporaryDirectory() as scratch:
        for name, words in _commands(Path(scratch)).items():
            timed = {"her": _launch(release.ROOT, words)}
            if "study" not in words:  # the committed logs are newer than the release
                timed[release.COMMIT] = _launch(old, words)
            seconds = interleave(timed, max(1, round(rounds * _LAUNCHES_PER_ROUND)))
            report(name, 1e3 * seconds["her"], "ms")
            if release.COMMIT in seconds:
                report(
                    f"{name}: time against the release", seconds["her"] / seconds[release.COMMIT]
                )


def actions(rounds: int) -> None:
    heading("A loaded policy's action")
    for task in ("FetchPush-v4", "PointMaze_Large-v3"):
        policy = her.load_policy(_POLICIES / f"{task}.safetensors")
        one, _ = her.make_env(task).reset(seed=0)
        many = {key: np.tile(entry, (4096, 1)) for key, entry in one.items()}
        for size, observation, calls in (("1 row", one, _CALLS), ("4096 rows", many, 1)):
            timed = {size: _calling(policy, observation, calls)}
            report(f"{task}, {size}", 1e6 * interleave(timed, rounds)[size] / calls, "us")


def _commands(scratch: Path) -> dict[str, list[object]]:
    brief = ["--preset=tuned", "--n-batches=1", "--n-test-rollouts=0", f"--save-dir={scratch}"]
    train = ["train", *brief, "--total-steps=1", "--env-name"]
    report_on = {}
    for study in ("algorithms_reach", "high_epsilon"):
        copy = shutil.copytree(_RESULTS / study, scratch / study)
        report_on[study] = ["study", _STUDIES / f"{study}.toml", "--report-only", "-o", copy]
    reach = _POLICIES / "FetchReach-v4.safetensors"
    block = _POLICIES / "HandManipulateBlockRotateZ-v1.safetensors"
    return {
        "start-up on Reach": [*train, "FetchReach-v4"],
        "start-up on the block": [*train, "HandManipulateBlockRotateZ-v1"],
        "eval of 1 episode": ["eval", reach, "--episodes=1"],
        "eval of 500 episodes": ["eval", reach, "--episodes=500"],
        "export for Reach": ["export", reach, "-o", scratch / "small.onnx"],
        "export for the block": ["export", block, "-o", scratch / "large.onnx"],
        "plot of 1 run": ["plot", _RESULTS / "reference/push", "-o", scratch / "small.png"],
        "plot of 160 runs": ["plot", _RESULTS / "high_epsilon", "-o", scratch / "large.png"],
        "report on 9 runs": report_on["algorithms_reach"],
        "report on 160 runs": report_on["high_epsilon"],
    }


def _launch(code: Path, words: list[object]) -> Subject:
    command = [sys.executable, "-P", "-m", "her", *map(str, words)]
    variables = release.importing_from(code)
    return lambda: subprocess.run(command, env=variables, capture_output=True, check=True)


def _calling(policy: Policy, observation: dict[str, her.Array], calls: int) -> Subject:
    return lambda: [policy(observation) for _ in range(calls)]
