"""From a seed to a kind of task and a way to use it."""

import random
from dataclasses import dataclass, fields, replace

from ledger.kinds import Kind

# Each option has its values, and how often each is drawn.
TASK_OPTIONS = {
    "observations": {
        "flat": 3,
        "goals only": 1,
        "entries": 2,
        "nested": 1,
        "discrete": 1,
        "image": 2,
        "text": 1,
    },
    "image_shape": {(16, 16): 1, (17, 17): 1, (19, 22, 3): 1},
    "ink": {255: 1, 1: 1},
    "frames": {1: 6, 2: 1},
    "actions": {"box": 2, "odd box": 4, "discrete": 1, "multi-discrete": 1, "multi-binary": 1},
    "at_goal": {"goes on": 3, "ends": 2, "declares its end": 1, "ends nearby": 2},
    "at_edge": {"wall": 1, "fall": 1, "truncation": 1},
    "goal_changes": {False: 2, True: 1},
    "horizon": {5: 1, 8: 1},
    "scale": {1.0: 2, 0.001: 1, 300.0: 1},
    "offset": {0.0: 2, 30.0: 1, 1e5: 1},
    "levels": {(0.0, -1.0): 2, (1.0, 0.0): 1, (5.0, -95.0): 1},
    "dense": {False: 3, True: 1},
    "penalty": {"none": 2, "effort": 1, "crash": 2},
    "toll_corner": {None: 4, 0.2: 1, 0.85: 1},
    "goals": {"own": 6, "indices": 2, "functions": 1, "info": 1},
    "batch": {
        "none": 7,
        "honours the mask": 1,
        "ignores the mask": 2,
        "sync": 1,
        "sync of wrapped rows": 1,
    },
    "autoreset": {"NextStep": 1, "SameStep": 1, "Disabled": 1},
    "declares_single_instance": {False: 19, True: 1},
}

# A second run differs from the first in one of these settings. Many have no effect on some runs.
CHANGES = {
    "actor_interval": 3,
    "batch_size": 12,
    "bc_weight": 7.0,
    "clip_range": 0.5,
    "desired_share": 0.8,
    "episodes_per_worker": 5,
    "gamma": 0.6,
    "image_shift": 0.2,
    "lr_actor": 0.003,
    "lr_critic": 0.003,
    "max_grad_norm": 0.001,
    "metric_features": 4,
    "move_bonus": 0.25,
    "n_step": 4,
    "near_miss": 0.2,
    "noise_correlation": 0.5,
    "noise_eps": 0.5,
    "polyak": 0.4,
    "random_eps": 0.9,
    "relative_action_l2": 0.3,
    "replay_k": 1.0,
    "saturation_penalty": 0.5,
    "train_horizon": 1,
}

USE_OPTIONS = {
    "preset": {"reference": 1, "tuned": 1},
    "algorithm": {"auto": 5, "ddpg": 1, "td3": 1, "sac": 1, "tqc": 1},
    "workers": {1: 1, 2: 1},
    "eager": {False: 1, True: 2},
    "lock_step": {False: 5, True: 1},
    "n_step": {None: 2, 3: 1},
    "shaping": {None: 3, "move_bonus": 1, "near_miss": 1, "truncation_cost": 1},
    "exploring": {None: 4, "patience": 1, "waypoints": 2, "nudge": 1, "goal_noise": 1},
    "actor_sees_all": {True: 7, False: 1},
    "budget": {"epochs": 1, "small cycles": 1, "large cycles": 1},
    "logs": {None: 6, "demos": 2, "dataset": 2, "dataset with no task": 2},
    "logged_layout": {"padded": 2, "flat": 1, "flat, beneath the wrapper": 2},
    "logged_lengths": {"whole": 1, "uneven": 1},
    "logged_rewards": {"absent": 1, "own": 1, "foreign": 1},
    "logged_entries": {"appended": 1, "named": 1},
    "logged_action_range": {1.0: 1, 0.25: 2, 2.0: 2},
    "resumes": {False: 4, True: 1},
    "warm_start": {None: 5, "folder": 1, "policy file": 1},
    "warm_change": {
        "nothing": 1,
        "rewards": 2,
        "wider actions": 1,
        "narrower actions": 1,
        "new entry": 1,
        "actor keys": 1,
    },
    "evaluates": {False: 3, True: 1},
    "exports_to_onnx": {False: 29, True: 1},
    "twin": {"no plugin": 1, "empty subclass": 1, "changed setting": 2},
    "changed_setting": dict.fromkeys(CHANGES, 1),
    "asks_single_instance": {False: 29, True: 1},
    "needs_one_step": {False: 14, True: 1},
    "state": {None: 8, "history": 2, "memory": 2, "own": 1, "own and history": 1},
    "live": {False: 4, True: 1},
    "stage": {None: 5, "rates": 1, "buffer size": 1, "task, steps kept": 2, "task, steps left": 1},
}


@dataclass(frozen=True)
class Use:
    preset: str = "reference"
    algorithm: str = "auto"
    workers: int = 1
    eager: bool = False
    lock_step: bool = False
    n_step: int | None = None
    shaping: str | None = None
    exploring: str | None = None
    actor_sees_all: bool = True
    budget: str = "epochs"
    logs: str | None = None
    logged_layout: str = "padded"
    logged_lengths: str = "whole"
    logged_rewards: str = "absent"
    logged_entries: str = "appended"
    logged_action_range: float = 1.0
    resumes: bool = False
    warm_start: str | None = None
    warm_change: str = "nothing"
    evaluates: bool = False
    exports_to_onnx: bool = False
    twin: str = "no plugin"
    changed_setting: str | None = None
    asks_single_instance: bool = False
    needs_one_step: bool = False
    state: str | None = None
    live: bool = False
    stage: str | None = None

    @property
    def is_offline(self):
        return self.logs in ("dataset", "dataset with no task")

    @property
    def has_own_state(self):
        return self.state in ("own", "own and history")

    @property
    def has_task(self):
        return self.logs != "dataset with no task"


@dataclass(frozen=True)
class Draw:
    seed: int
    kind: Kind
    use: Use

    def __str__(self):
        return f"seed {self.seed}: Kind({_unusual(self.kind)}), Use({_unusual(self.use)})"


def _unusual(options):
    names = [one.name for one in fields(options) if getattr(options, one.name) != one.default]
    return ", ".join(f"{name}={getattr(options, name)!r}" for name in names)


def draw(seed):
    kind = Kind(**_choose(TASK_OPTIONS, seed))
    use = Use(**_choose(USE_OPTIONS, seed))
    kind = _possible_kind(kind, use)
    return Draw(seed, kind, _possible_use(use, kind))


def _choose(options, seed):
    return {
        name: random.Random(f"{name} {seed}").choices(list(weights), weights.values())[0]
        for name, weights in options.items()
    }


def _without(options, *names):
    """Put these options back to their defaults."""
    return replace(options, **{name: getattr(type(options), name) for name in names})


def _possible_kind(kind, use):
    """Take out what the manual rules out, and what would have no meaning."""
    if use.logs:  # A log holds no `info`.
        kind = _without(kind, "toll_corner")
    if not use.has_task:  # An .npz cannot describe nested, one-hot or stacked entries.
        kind = _without(kind, "frames", "declares_single_instance")
        if kind.observations in ("nested", "discrete"):
            kind = replace(kind, observations="entries")
    if kind.is_wrapped:  # The wrapper has its own rewards and no terminations.
        kind = _without(kind, "levels", "dense", "penalty", "toll_corner")
        if kind.at_goal == "declares its end":
            kind = replace(kind, at_goal="ends")
        if kind.goals == "functions" or kind.observations == "goals only":
            kind = _without(kind, "observations")
    elif kind.at_goal == "ends nearby":
        kind = replace(kind, at_goal="ends")
    if kind.batch not in ("none", "sync of wrapped rows") or kind.observations == "text":
        kind = _without(kind, "frames")
    if kind.batch == "none":
        kind = _without(kind, "autoreset")
    if kind.observations != "image":
        kind = _without(kind, "image_shape", "ink")
    if kind.penalty == "crash" and kind.at_edge != "fall":
        kind = _without(kind, "penalty")
    return kind


def _possible_use(use, kind):
    if kind.is_discrete:
        use = _without(use, "algorithm", "logged_action_range")
    is_ruled_out = {"nudge": kind.is_discrete, "patience": kind.batch != "none"}
    if is_ruled_out.get(use.exploring) or (use.is_offline and use.exploring != "waypoints"):
        use = _without(use, "exploring")
    if not use.logs:
        use = _without(use, "logged_layout", "logged_lengths", "logged_rewards", "logged_entries")
    # With no desired goals in the log, her makes some up, which the ledger does not have.
    can_be_split = use.has_task and kind.goals in ("indices", "functions") and kind.frames == 1
    if use.logged_layout == "flat, beneath the wrapper" and not can_be_split:
        use = replace(use, logged_layout="flat")
    if use.is_offline:
        use = _without(use, "budget", "lock_step")
    if use.has_task:
        use = _without(use, "logged_action_range")
    else:
        use = replace(use, logged_entries="named", evaluates=True, asks_single_instance=False)
    if kind.batch != "none" or kind.declares_single_instance or use.asks_single_instance:
        use = _without(use, "lock_step")
    if use.lock_step or not use.has_task:
        use = _without(use, "live")
    if use.warm_start:
        use = _without(use, "stage")
    if use.twin != "changed setting":
        use = _without(use, "changed_setting")
    elif use.changed_setting == "bc_weight" and use.logs != "demos":
        use = replace(use, changed_setting="noise_eps")
    if use.has_own_state and (kind.is_discrete or use.algorithm in ("sac", "tqc")):
        use = replace(use, state="history")
    if use.state and use.evaluates:  # The graph has a history of its own, so it needs more draws.
        use = replace(use, exports_to_onnx=True)
    if not use.warm_start or not _can_change(use, kind):
        use = _without(use, "warm_change")
    return use


def _can_change(use, kind):
    if use.warm_change == "rewards":
        return not kind.is_wrapped
    if use.warm_change == "new entry":
        return kind.observations == "flat" and not kind.is_wrapped
    if use.warm_change == "actor keys":
        return use.actor_sees_all and kind.observations != "goals only"
    if use.warm_change == "narrower actions" and use.state not in (None, "own"):
        return False  # A history holds the clipped actions, which the source's cannot be told.
    return not kind.is_discrete
