"""Every setting of a run. One field gives a flag its type, default, bounds and help."""

import dataclasses
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Generic, Literal

from her.base.errors import InputError, did_you_mean
from her.base.ids import NO_TASK
from her.base.imports import Reference, is_environment, name_in, target_of
from her.config.fields import (
    Auto,
    Names,
    References,
    Unset,
    about,
    checked,
    flag_name,
    setting,
    words_of,
)
from her.config.other_names import TRAIN_FLAGS_ELSEWHERE
from her.config.presets import fixed_values

ALGORITHMS = ("auto", "ddpg", "td3", "sac", "tqc", "dqn", "iql")
WITHOUT_ENTROPY = {*ALGORITHMS} - {"sac", "tqc"}
STRATEGIES = ("future", "final", "episode", "random", "none")
# What each `auto` stands for on the paper's own tasks. On any other, her measures the units.
PAPER_UNITS = {
    "reward_unit": 1.0,
    "action_l2": 1.0,
    "initial_temperature": 0.1,
    "bc_weight": 1000.0,
    "clip_obs": 200.0,
    "std_floor": 0.01,
    "min_move": 0.001,
}
TASK_SETTINGS = ("env_name", "env_kwargs", "env_wrappers", "goal_tolerance", "image_axes")
TD3_SETTINGS = frozenset({"policy_delay", "target_noise", "target_noise_clip"})
SAC_SETTINGS = frozenset({"initial_temperature", "target_entropy"})
CAMERA_SHIFT = 0.03  # what `--image-shift auto` gives the images of her's own cameras
CODE_SETTINGS = ("env_name", "replay_strategy", "env_wrappers", "plugins", "algorithm")
BUDGETS = {"epoch": "n_epochs", "env_steps": "total_steps", "updates": "total_updates"}
MOST_EPISODES = 1_000_000  # in one test, or in one cycle of a worker
LONGEST_MEMORY = 64  # the stock one reads its whole window in every step and every update
MOST_LANDMARKS = 2048  # a policy holds a table of all pairs

TASK = "The task"
UNITS = "Units, which are measured unless the task is one of the paper's"
PLUGINS = "Plugins"
SCHEDULE = "Cycles and epochs"
WORKERS = "Workers and gradient reduction"
MEMORY = "History and memory"
LEARNING = "Learning"
REPLAY = "Replay"
EXPLORATION = "Exploration"
TD3 = "TD3"
SAC = "SAC and TQC"
DEMOS = "Demonstrations"
EXTRAS = "Additions for any task"
FETCH = "Additions for Fetch"
JOB = "Length and housekeeping, which a resume may change"


@dataclass(frozen=True, kw_only=True)
class Fields(Generic[Auto, Unset]):
    """The fields of a request, which is a `Config`, and of the values in use, its `Settings`."""

    env_name: str = setting(
        "FetchReach-v4",
        TASK,
        "The task: a Gymnasium id, module:Id, or module:Name of a class or a function.",
    )
    env_kwargs: dict[str, Any] = setting(
        {}, TASK, "The task's keyword arguments, as a JSON object."
    )
    env_wrappers: References = setting(
        (), TASK, "Wrappers for the task, innermost first. Training and evaluation both use them."
    )
    test_env_kwargs: dict[str, Any] = setting(
        {}, TASK, "Keyword arguments that replace those of --env-kwargs in evaluation."
    )
    goal_tolerance: tuple[float, ...] | None = setting(
        None,
        TASK,
        "The largest miss that counts as success: one distance, or a limit for each entry.",
        gt=0,
    )
    image_axes: dict[str, Any] = setting(
        {},
        TASK,
        """Which entries are images, as in '{"depth": "HW"}'. Each is HWC, CHW, HW or none.""",
    )
    actor_keys: Names | None = setting(
        None, TASK, "The entries of the observation that the actor sees. By default it sees all."
    )
    critic_keys: Names | None = setting(
        None, TASK, "The entries of the observation that the critic sees. By default it sees all."
    )
    dataset: str | None = setting(
        None, TASK, "Learn from this file of logged episodes, and collect none."
    )
    goal_entries: tuple[int, ...] | None = setting(
        None, TASK, "For logs with no goals, the indices of the goal in their observations.", ge=0
    )
    seed: int = setting(123, TASK, "The seed of all random numbers in the run.", ge=0)
    init_from: str | None = setting(
        None, TASK, "Start from the networks of a run folder, or from the actor of a policy file."
    )
    keep_buffer: bool = setting(
        False, TASK, "With --init-from a run folder, keep its replay buffers and its optimiser."
    )

    plugins: References = setting(
        (), PLUGINS, "Subclasses of her.Plugin, in the order in which they apply."
    )
    plugin_kwargs: dict[str, Any] = setting(
        {}, PLUGINS, """Options for the plugins by class name, as in '{"Name": {"width": 2}}'."""
    )

    n_cycles: int = setting(50, SCHEDULE, "The number of cycles in an epoch.", ge=1)
    n_batches: int | Auto = setting(
        40, SCHEDULE, "The number of gradient updates in a cycle.", ge=1
    )
    episodes_per_worker: int = setting(
        2,
        SCHEDULE,
        "The number of episodes that each worker collects in a round.",
        ge=1,
        le=MOST_EPISODES,
        aliases=("num_rollouts_per_mpi",),
    )
    num_envs: int | None = setting(
        None,
        SCHEDULE,
        "The number of environments that each worker steps at once.",
        ge=1,
        le=MOST_EPISODES,
    )
    steps_per_cycle: int | Auto | None = setting(
        None,
        SCHEDULE,
        "Collect this many steps a cycle on average, over all workers. Without it, or with 0, a "
        "cycle has one round of episodes.",
        ge=0,
        le=MOST_EPISODES,
    )
    n_test_rollouts: int = setting(
        100,
        SCHEDULE,
        "The number of evaluation episodes after each epoch. 0 turns evaluation off.",
        ge=0,
        le=MOST_EPISODES,
    )

    num_workers: int | Unset = setting(
        None,
        WORKERS,
        "The number of workers. By default there is one for each MPI rank.",
        ge=1,
    )
    grad_reduce: Literal["sum", "mean"] = setting(
        "sum", WORKERS, "How the workers' gradients are combined."
    )
    lr_scaling: Literal["none", "linear", "sqrt"] = setting(
        "none",
        WORKERS,
        "Multiply the learning rates by 1, N or the square root of N, for N workers.",
    )
    exact: bool = setting(
        False, WORKERS, "Give bit-identical results on any number of ranks, at some cost in speed."
    )

    history: int | Unset = setting(
        None,
        MEMORY,
        "Show the networks this many observations, and the actions between them. By default it "
        "is 1, or with a memory the horizon, up to 64.",
        ge=1,
    )
    memory: Literal["none", "gru"] = setting(
        "none", MEMORY, "Read the history with this recurrent network, in place of stacking it."
    )

    algorithm: str = setting(
        "auto",
        LEARNING,
        "One of ddpg, td3, sac, tqc, dqn and iql, or module:Name of a her.Algorithm. auto takes "
        "dqn for discrete actions, iql for a dataset, and otherwise ddpg.",
    )
    algorithm_kwargs: dict[str, Any] = setting(
        {}, LEARNING, "Options for the algorithm, as a JSON object."
    )
    batch_size: int | Auto = setting(
        256, LEARNING, "The transitions that each worker adds to an update.", ge=1
    )
    hidden_sizes: tuple[int, ...] | Auto = setting(
        (256, 256, 256), LEARNING, "The widths of the networks' hidden layers.", ge=1
    )
    optimizer: Literal["adam", "sgd"] = setting("adam", LEARNING, "The optimiser of all networks.")
    adam_eps: float = setting(1e-8, LEARNING, "The epsilon in Adam's denominator.", ge=1e-30)
    max_grad_norm: float | None = setting(
        None,
        LEARNING,
        "Clip each network's gradient, so that its mean over the workers has at most this norm.",
        gt=0,
    )
    lr_actor: float = setting(0.001, LEARNING, "The actor's learning rate.", gt=0)
    lr_critic: float = setting(0.001, LEARNING, "The critic's learning rate.", gt=0)
    gamma: float | Auto = setting(0.98, LEARNING, "The discount factor.", ge=0, lt=1)
    polyak: float = setting(
        0.95,
        LEARNING,
        "The fraction of the target networks that is kept in each cycle.",
        ge=0,
        lt=1,
    )
    relative_action_l2: float | Auto = setting(
        1.0,
        LEARNING,
        "The weight of the mean squared action in the actor's loss, in reward units.",
        ge=0,
    )
    clip_range: float = setting(
        5.0, LEARNING, "Clip normalised inputs to plus or minus this value.", gt=0
    )
    image_shift: float | Auto = setting(
        "auto",
        LEARNING,
        "The largest random shift of a sampled image, as a fraction of its side. auto is 0.03 for "
        "the images of her.CameraWrapper, and 0 for others.",
        ge=0,
        lt=0.5,
    )
    clip_return: float | Auto | Literal["none"] = setting(
        "auto",
        LEARNING,
        "Clip the critic's targets to this size. auto follows the rewards seen so far.",
        gt=0,
    )
    dead_end_cost: bool = setting(
        True, LEARNING, "Treat a terminal failure as missing the goal at every later step."
    )
    precision: Literal["fp32", "bf16"] | Auto = setting(
        "fp32",
        LEARNING,
        "The number format of the hidden layers in updates. auto takes bf16 where it is faster.",
    )

    measure_units: bool = setting(
        False, UNITS, "Measure the units on the Fetch and Hand tasks too."
    )
    reward_unit: float | Auto = setting(
        "auto", UNITS, "The reward that counts as 1 to the critic.", gt=0
    )
    action_l2: float | Auto = setting(
        "auto",
        UNITS,
        "The action penalty in the task's own rewards. It replaces --relative-action-l2.",
        ge=0,
    )
    clip_obs: float | Auto = setting(
        "auto", UNITS, "Clip raw inputs to plus or minus this value.", gt=0
    )
    std_floor: float | Auto = setting(
        "auto", UNITS, "The minimum standard deviation in the normaliser.", gt=0
    )
    min_move: float | Auto = setting(
        "auto", UNITS, "The smallest change of the achieved goal that counts as a move.", gt=0
    )

    buffer_size: int = setting(
        1_000_000, REPLAY, "The transitions that each worker's replay buffer holds.", ge=1
    )
    replay_strategy: str = setting(
        "future",
        REPLAY,
        "Where hindsight goals come from: future, final, episode, random, none or module:name.",
    )
    strategy_kwargs: dict[str, Any] = setting(
        {}, REPLAY, "Options for your own strategy, as a JSON object."
    )
    replay_k: float = setting(4.0, REPLAY, "Relabel a fraction k/(k+1) of each sample.", ge=0)

    noise_eps: float | Auto = setting(
        0.2,
        EXPLORATION,
        "The standard deviation of the noise on actions, which are scaled to [-1, 1].",
        ge=0,
    )
    random_eps: float | Auto = setting(
        0.3,
        EXPLORATION,
        "The fraction of actions that are uniformly random.",
        ge=0,
        le=1,
    )

    policy_delay: int = setting(2, TD3, "Update the actor once in this many updates.", ge=1)
    target_noise: float = setting(
        0.2, TD3, "The standard deviation of the noise on the target's action.", ge=0
    )
    target_noise_clip: float = setting(
        0.5, TD3, "Clip that noise to plus or minus this value.", ge=0
    )

    initial_temperature: float | Auto = setting(
        "auto", SAC, "The initial weight of the entropy. auto is 0.1 reward units.", gt=0
    )
    target_entropy: float | Auto = setting(
        "auto",
        SAC,
        "The entropy that the temperature aims for. auto is minus the size of an action.",
    )

    demos: str | None = setting(None, DEMOS, "Mix this file of demonstrations into every batch.")
    demo_batch_size: int = setting(
        32, DEMOS, "How many transitions of each worker's batch are demonstrated ones.", ge=1
    )
    bc_weight: float | Auto = setting(
        "auto",
        DEMOS,
        "The weight of the cloning loss. auto is 1 reward unit, or the paper's 1,000.",
        ge=0,
    )
    q_filter: bool = setting(
        True, DEMOS, "Clone only actions that the critic prefers to the actor's."
    )

    n_step: int | Auto = setting(
        1, EXTRAS, "Sum this many rewards before the target bootstraps.", ge=1
    )
    cut_at_goal: float | Auto = setting(
        0.0,
        EXTRAS,
        "Let an n-step return bootstrap once it is within this many tolerances of its goal, and "
        "end where it rests at the goal. 0 does neither.",
        ge=0,
    )
    goal_offset: bool = setting(
        False, EXTRAS, "Add the desired minus the achieved goal to the inputs."
    )
    offset_only: bool = setting(False, EXTRAS, "With --goal-offset, hide the desired goal itself.")
    layer_norm: bool = setting(False, EXTRAS, "Use layer normalisation in the critic.")
    metric_features: int | Auto = setting(
        0,
        EXTRAS,
        "Make the critic's value a learnt distance with this many features. 0 is the plain critic.",
        ge=0,
        le=4096,
    )
    actor_interval: int | Auto = setting(
        1, EXTRAS, "Update the actor once in this many updates of the critic.", ge=1
    )
    saturation_penalty: float | Auto = setting(
        0.0,
        EXTRAS,
        "The weight of the mean squared action before its tanh, in reward units.",
        ge=0,
    )
    noise_correlation: float | Auto = setting(
        0.0,
        EXTRAS,
        "The correlation of the noise on actions from one step to the next.",
        ge=0,
        lt=1,
    )
    anneal_after: int | Auto = setting(
        0,
        EXTRAS,
        "After this many steps, lower the updates in a cycle, the learning rates and the fraction "
        "of random actions. 0 keeps them constant.",
        ge=0,
    )
    move_bonus: float | Auto = setting(
        0.0,
        EXTRAS,
        "Lower a step's cost by this fraction if the achieved goal moves.",
        ge=0,
        lt=1,
    )
    moving_share: float = setting(
        0.0,
        EXTRAS,
        "Take up to this fraction of a sample from steps before the achieved goal moves.",
        ge=0,
        le=1,
    )
    wanted_share: float | Auto = setting(
        0.0,
        EXTRAS,
        "Like --moving-share, but prefer moves to goals that are often set and seldom achieved.",
        ge=0,
        le=1,
    )
    desired_share: float | Auto = setting(
        0.0,
        EXTRAS,
        "Take this fraction of the hindsight goals from goals that the task has set.",
        ge=0,
        le=1,
    )
    goal_noise: float | Auto = setting(
        0.0, EXTRAS, "Add Gaussian noise of this many tolerances to most hindsight goals.", ge=0
    )
    nudge: float | Auto = setting(
        0.0,
        EXTRAS,
        "When the achieved goal stalls, explore with an action of this length towards the goal.",
        ge=0,
    )
    near_miss: float | Auto = setting(
        0.0,
        EXTRAS,
        "Lower a miss's cost by a fraction that falls from this value at the goal to 0 at four "
        "tolerances.",
        ge=0,
        lt=1,
    )
    truncation_cost: float = setting(
        0.0,
        EXTRAS,
        "Charge this many reward units if the task truncates before its time limit.",
        ge=0,
    )
    patience: int | Auto = setting(
        0,
        EXTRAS,
        "Cut a training episode after this many steps without progress. auto learns how many from "
        "the episodes, and 0 never cuts.",
        ge=0,
    )
    waypoints: int | Auto = setting(
        0,
        EXTRAS,
        "Steer to far goals through up to this many landmarks. auto takes 300, for as long as the "
        "training episodes show that goals need detours.",
        ge=0,
        le=MOST_LANDMARKS,
    )
    state_prediction: float | Auto = setting(
        0.0,
        EXTRAS,
        "The weight of a loss that predicts the critic's inputs from the actor's images.",
        ge=0,
    )
    reward_radius: float = setting(
        0.0,
        EXTRAS,
        "Train on a cost that grows with the distance to the goal, up to this distance.",
        ge=0,
    )
    average_policy: bool = setting(
        False, EXTRAS, "Evaluate and save the target actor, which is a moving average."
    )
    train_horizon: int | None = setting(
        None, EXTRAS, "Cut training episodes after this many steps.", ge=1
    )

    relative_inputs: bool = setting(
        False, FETCH, "Show the networks relative positions, and no absolute x or y."
    )
    mirror: bool = setting(False, FETCH, "Mirror half of each batch from left to right.")
    rotations: int = setting(
        1,
        FETCH,
        "Turn each sample about the vertical by one of this many angles.",
        ge=1,
        le=360,
    )
    leash_share: float = setting(
        0.0,
        FETCH,
        "In this fraction of training episodes, pull the gripper towards the object.",
        ge=0,
        le=1,
    )
    leash_radius: float = setting(
        0.07, FETCH, "The distance in metres beyond which the leash pulls.", ge=0
    )
    leash_spread: float = setting(
        0.04,
        FETCH,
        "The standard deviation of the leash's aim around the object, in metres.",
        ge=0,
    )
    leash_grasp: bool = setting(False, FETCH, "Close the fingers within the leash's radius.")
    coast: bool = setting(False, FETCH, "On Slide, train on the point where the puck will stop.")

    n_epochs: int = setting(50, JOB, "Train for this many epochs.", ge=1)
    total_steps: int | None = setting(
        None, JOB, "Train for this many steps over all workers, in place of --n-epochs.", ge=1
    )
    total_updates: int | None = setting(
        None, JOB, "Train for this many updates, in place of --n-epochs.", ge=1
    )
    max_minutes: float | None = setting(
        None, JOB, "Save and stop after this many minutes, with exit status 75.", gt=0
    )
    save_dir: str = setting("runs", JOB, "The folder in which new run folders are made.")
    run_dir: str | None = setting(
        None, JOB, "The run folder. By default, a new one is made in --save-dir."
    )
    resume_if_exists: bool = setting(False, JOB, "Resume the run in --run-dir, if there is one.")
    accept_edits: bool = setting(False, JOB, "Resume although your code or data has been edited.")
    save_interval: int = setting(1, JOB, "Write a checkpoint once in this many epochs.", ge=1)
    single_instance: bool = setting(
        False, JOB, "Open the task once, and let that instance do everything, as a robot needs."
    )
    instance_per_rank: bool = setting(
        False, JOB, "Allow several ranks on a task with one instance, since each rank has its own."
    )
    threads: int = setting(1, JOB, "The compute threads of each rank.", ge=1, le=1024)
    device: Literal["cpu", "cuda"] = setting("cpu", JOB, "The device that computes the updates.")
    eager: bool = setting(False, JOB, "Use plain autograd, so that a breakpoint in a loss works.")
    tensorboard: bool = setting(False, JOB, "Write the log for TensorBoard too.")
    wandb: bool = setting(False, JOB, "Write the log to Weights & Biases too.")


@dataclass(frozen=True, kw_only=True)
class Config(Fields[Literal["auto"], None]):
    """The settings of a run, as keyword arguments with the names of `her train`'s flags.

    The defaults are those of Plappert et al. 2018. A wrong value raises `InputError`.
    """

    def __post_init__(self) -> None:
        for name in ("env_name", "algorithm"):
            given = getattr(self, name)
            if callable(given) or is_environment(given):
                object.__setattr__(self, name, Reference.to(given))
        for field in dataclasses.fields(self):
            object.__setattr__(self, field.name, checked(field, getattr(self, field.name)))
        if self.resume_if_exists and self.run_dir is None:
            raise InputError("--resume-if-exists needs --run-dir, to know where to look.")
        if self.exact and self.threads > 1:
            raise InputError("--exact needs --threads 1: more threads add in another order.")
        for name, words in (("algorithm", ALGORITHMS), ("replay_strategy", STRATEGIES)):
            named = getattr(self, name)
            if ":" not in named and named not in words:
                raise InputError(
                    f"{flag_name(name)} takes {', '.join(words)} or module:name, not "
                    f"{named!r}.{did_you_mean(named, words)}"
                )
        if self.demos and self.batch_size != "auto" and self.demo_batch_size >= self.batch_size:
            raise InputError("--demo-batch-size is a part of --batch-size, and must be smaller.")
        if self.total_steps and (self.dataset or self.total_updates):
            raise InputError(
                "--dataset takes no steps, so give --total-updates in place of --total-steps."
                if self.dataset
                else "Give --total-steps or --total-updates, not both."
            )
        self._refuse_settings_without_use()

    def _refuse_settings_without_use(self) -> None:
        """A setting that would do nothing, or harm, is a mistake that must not pass in silence."""
        for group, is_unmet, need in (
            (TD3, self.algorithm in ALGORITHMS and self.algorithm != "td3", "--algorithm td3"),
            (SAC, self.algorithm in WITHOUT_ENTROPY, "--algorithm sac or tqc"),
            (DEMOS, not (self.demos or self.keep_buffer), "a run with --demos"),
        ):
            changed = changed_in(self, group)
            if is_unmet and changed:
                raise InputError(f"{flag_name(changed[0])} is for {need}.")

    @property
    def has_users_learning(self) -> bool:
        """Whether the run has a plugin or an algorithm of the user's."""
        return bool(self.plugins) or ":" in self.algorithm

    @classmethod
    def from_preset(cls, name: str, **changes: Any) -> "Config":
        """Return the preset's values for the task that `changes` names, with `changes` on top."""
        changes = by_field_name(changes)
        if changes.get("dataset"):
            changes.setdefault("env_name", NO_TASK)
        env_name = cls(env_name=changes.get("env_name", cls.env_name)).env_name
        return cls(**overlay(preset_values(name, env_name), changes))


FIELDS = {field.name: field for field in dataclasses.fields(Config)}
_ALIASES = {alias: name for name, field in FIELDS.items() for alias in about(field).aliases}
# For these, `auto` is derived from what her measures of the task. The tuned preset asks for all.
DERIVED = tuple(
    name
    for name, field in FIELDS.items()
    if "auto" in words_of(field) and field.default != "auto" and name != "precision"
)


def preset_values(name: str, env_name: str) -> dict[str, Any]:
    """What the preset changes from the defaults, for this task."""
    derived = dict.fromkeys(DERIVED, "auto") if name == "tuned" else {}
    return fixed_values(name, env_name) | derived


def changed_in(config: Fields[Any, Any], group: str) -> list[str]:
    """The settings of a group that are not at their defaults."""
    return [
        name
        for name, field in FIELDS.items()
        if about(field).group == group
        and getattr(config, name) not in (field.default, PAPER_UNITS.get(name, field.default))
    ]


def budget_of(config: Fields[Any, Any]) -> tuple[str, int]:
    """The column of the log that limits the run, and its limit."""
    if config.total_updates:
        return "updates", config.total_updates
    if config.total_steps:
        return "env_steps", config.total_steps
    return "epoch", config.n_epochs


def field_name(key: str) -> str:
    name = key.strip().removeprefix("--").replace("-", "_").lower()
    return _ALIASES.get(name, name)


def by_field_name(values: Mapping[str, Any]) -> dict[str, Any]:
    """The same values under the names of their fields, however the keys were spelt."""
    renamed: dict[str, Any] = {}
    for key, value in values.items():
        name = field_name(key)
        if name not in FIELDS:
            advice = TRAIN_FLAGS_ELSEWHERE.get(flag_name(name))
            hint = f" For that, {advice}." if advice else did_you_mean(name, FIELDS)
            raise InputError(f"There is no setting {key!r}.{hint}")
        if name in renamed:
            raise InputError(f"{flag_name(name)} is set twice, the second time as {key!r}.")
        renamed[name] = value
    return renamed


def overlay(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """`base` with `changes` on top. A new budget replaces an older one in another unit."""
    has_budget = any(changes.get(name) for name in BUDGETS.values())
    cleared = {"total_steps": None, "total_updates": None} if has_budget else {}
    return {**base, **cleared, **changes}


def experiment_of(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that decide what is learnt, as opposed to for how long and where."""
    return {
        name: value
        for name, value in settings.items()
        if name in FIELDS and about(FIELDS[name]).group != JOB
    }


def references_in(config: Config, name: str) -> tuple[str, ...]:
    """What one of `CODE_SETTINGS` names, whether it takes one thing or several."""
    named = getattr(config, name)
    return (named,) if isinstance(named, str) else tuple(named)


def with_objects_of(config: Config, own: Mapping[str, Any]) -> Config:
    """Give the names that came from rank 0 this rank's own objects, in place."""
    for name in own.keys() & CODE_SETTINGS:
        given = checked_code(name, own[name])
        for reference, mine in zip(references_in(config, name), given, strict=False):
            if isinstance(reference, Reference) and reference == mine:
                reference.target = target_of(mine)
    return config


def checked_code(name: str, value: Any) -> tuple[str, ...]:
    """What a value of one of `CODE_SETTINGS` names."""
    return references_in(Config(**{name: value}), name)


def identity_of(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The experiment as JSON has it, without the modules of the user's code, which may move."""
    values: dict[str, Any] = json.loads(json.dumps(experiment_of(settings)))
    for name in values.keys() & CODE_SETTINGS:
        named = values[name]
        values[name] = name_in(named) if isinstance(named, str) else list(map(name_in, named))
    return values
