"""her, and the settings that its peers get. Each is a function that trains until told to stop."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

import her

Act = Callable[[dict[str, Any]], Any]  # from a batch of observations to their actions
# Gets the steps so far and a function that gives the policy. It returns whether to stop.
Check = Callable[[int, Callable[[], Act]], bool]
_STEPS_PER_CYCLE = 100
_MOST_STEPS = 10**8


class Task(NamedTuple):
    env_name: str
    steps_between_checks: int
    horizon: int = 50
    gamma: float = 0.95  # for the peers


TASKS = {
    "reach": Task("FetchReach-v4", 500),
    "pusher": Task("experiments/tasks/pusher.py:make", 2500),
    "push": Task("FetchPush-v4", 5000),
    "maze": Task("PointMaze_Medium-v3", 5000, horizon=600, gamma=0.99),
}


class Her:
    def prepare(self) -> None:
        import_module("her.job.launch")

    def train(self, task: Task, seed: int, check: Check) -> None:
        with tempfile.TemporaryDirectory() as folder:
            config = her.Config.from_preset(
                "tuned",
                env_name=task.env_name,
                seed=seed,
                n_cycles=task.steps_between_checks // _STEPS_PER_CYCLE,
                total_steps=_MOST_STEPS,
                n_test_rollouts=0,
                run_dir=folder,
            )
            her.train(config, lambda row: check(row["env_steps"], lambda: her.load_policy(folder)))


@dataclass(frozen=True)
class Peer:
    library: str
    algorithm: str
    options: dict[str, Any]
    networks: dict[str, Any] = field(default_factory=dict)
    normalises: bool = True
    tasks: tuple[str, ...] = tuple(TASKS)  # those that it is tried on

    def changed(self, algorithm: str, networks: dict[str, Any], **options: Any) -> "Peer":
        changes = {"options": self.options | options, "networks": self.networks | networks}
        return replace(self, algorithm=algorithm, **changes)  # type: ignore[arg-type]

    def prepare(self) -> None:
        import_module(self.library)

    def train(self, task: Task, seed: int, check: Check) -> None:
        from stable_baselines3 import HerReplayBuffer
        from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

        # They get her's faster stepping of Fetch too, so that only the learners differ.
        envs: Any = DummyVecEnv([lambda: her.make_env(task.env_name)])
        envs = VecNormalize(envs, norm_obs=self.normalises, norm_reward=False)
        options = {"gamma": task.gamma, "learning_rate": 0.001, **self.options}
        # Their buffer samples only finished episodes.
        options["learning_starts"] = max(options.get("learning_starts", 100), task.horizon)
        model = getattr(import_module(self.library), self.algorithm)(
            "MultiInputPolicy",
            envs,
            replay_buffer_class=HerReplayBuffer,
            policy_kwargs=dict(self.networks),
            seed=seed,
            device="cpu",
            **options,
        )

        def act(observations: dict[str, Any]) -> Any:
            return np.asarray(
                model.predict(envs.normalize_obs(observations), deterministic=True)[0]
            )

        def goes_on(*_: Any) -> bool:
            steps = model.num_timesteps
            return bool(steps % task.steps_between_checks or not check(steps, lambda: act))

        model.learn(_MOST_STEPS, callback=goes_on)


# The best that was found by hand: small batches, quick targets and a low first temperature.
_NIMBLE = Peer(
    "sbx",
    "SAC",
    {"batch_size": 128, "tau": 0.05, "learning_starts": 200, "ent_coef": "auto_0.05"},
    {"net_arch": [128, 128, 128]},
)
# SBX compiles several updates into one call, which spreads the cost of a call.
_IN_BLOCKS = _NIMBLE.changed("SAC", {}, train_freq=10, gradient_steps=10)
_WITHOUT_TARGETS = {name: value for name, value in _IN_BLOCKS.options.items() if name != "tau"}
LEARNERS: dict[str, Her | Peer] = {
    "her": Her(),
    "SB3 SAC": replace(_NIMBLE, library="stable_baselines3"),
    "SBX SAC": _IN_BLOCKS,
    "SBX SAC, unnormalised": replace(
        _IN_BLOCKS.changed("SAC", {}, batch_size=256, ent_coef="auto", learning_starts=100),
        normalises=False,
        tasks=("reach", "pusher", "maze"),
    ),
    "SBX TQC": _IN_BLOCKS.changed("TQC", {}),
    "SBX DroQ": _IN_BLOCKS.changed(
        "SAC", {"layer_norm": True, "dropout_rate": 0.01}, gradient_steps=40, policy_delay=4
    ),
    "SBX CrossQ": replace(
        _IN_BLOCKS,
        algorithm="CrossQ",
        options=_WITHOUT_TARGETS,
        networks={"net_arch": {"pi": [128, 128], "qf": [256, 256]}},
    ),
    # RL Zoo's settings of TQC for FetchReach and for FetchPush.
    "SBX TQC, Zoo's for Reach": Peer(
        "sbx",
        "TQC",
        {"batch_size": 256, "learning_starts": 1000},
        {"net_arch": [64, 64]},
        tasks=("reach",),
    ),
    "SBX TQC, Zoo's for Push": Peer(
        "sbx",
        "TQC",
        {"batch_size": 2048, "tau": 0.05},
        {"net_arch": [512] * 3},
        normalises=False,
        tasks=("push",),
    ),
}


def peers_by_library(task: str) -> dict[str, list[str]]:
    """The names of the settings that are tried on the task."""
    names: dict[str, list[str]] = {}
    for name, peer in LEARNERS.items():
        if isinstance(peer, Peer) and task in peer.tasks:
            names.setdefault(peer.library, []).append(name)
    return names
