"""Every setting of a run. One field gives a flag its type, default, bounds and help."""

import dataclasses
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from her.base.errors import InputError, did_you_mean
from her.base.ids import NO_TASK
from her.base.imports import Reference, name_in
from her.config.fields import Names, References, about, checked, flag_name, setting
from her.config.presets import preset_values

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
TASK_SETTINGS = ("env_name", "env_kwargs", "env_wrappers", "goal_tolerance")
CODE_SETTINGS = ("env_name", "replay_strategy", "env_wrappers", "plugins", "algorithm")
BUDGETS = {"epoch": "n_epochs", "env_steps": "total_steps", "updates": "total_updates"}
Auto = Literal["auto"]
MOST_EPISODES = 1_000_000  # in one test, or in one cycle of a worker

TASK = "task"
UNITS = "units (auto: the paper's number on its own tasks, and else measured)"
PLUGINS = "your own idea"
SCHEDULE = "schedule"
WORKERS = "workers and reduction"
LEARNING = "learning"
REPLAY = "replay"
EXPLORATION = "exploration"
TD3 = "td3"
SAC = "sac and tqc"
DEMOS = "demonstrations"
EXTRAS = "additions to DDPG + HER, for any task"
FETCH = "additions that know about Fetch"
JOB = "length and housekeeping (these may change on resume)"


@dataclass(frozen=True, kw_only=True)
class Config:
    """The settings of a run. The defaults are those of Plappert et al. 2018."""

    env_name: str = setting(
        "FetchReach-v4",
        TASK,
        "a Gymnasium goal environment: its id, module:Id, or module:Name of a class or function",
    )
    env_kwargs: dict[str, Any] = setting({}, TASK, "the task's arguments, as JSON")
    env_wrappers: References = setting((), TASK, "wrap the training and the test task, in order")
    test_env_kwargs: dict[str, Any] = setting(
        {}, TASK, "the test task's arguments, where they differ from --env-kwargs"
    )
    goal_tolerance: tuple[float, ...] | None = setting(
        None, TASK, "the miss that still succeeds: a distance, or one for each entry", above=0
    )
    actor_keys: Names | None = setting(
        None, TASK, "the entries of the observation that the actor sees, such as image desired_goal"
    )
    critic_keys: Names | None = setting(None, TASK, "those that the critic sees")
    dataset: str | None = setting(
        None, TASK, "learn from these logged episodes alone, in any format that --demos takes"
    )
    seed: int = setting(123, TASK, "the root of every random stream", at_least=0)
    init_from: str | None = setting(
        None, TASK, "start from the networks of a run folder, or the actor of a policy file"
    )

    plugins: References = setting((), PLUGINS, "subclasses of her.Plugin, in order")
    plugin_kwargs: dict[str, Any] = setting(
        {}, PLUGINS, """their options by class name, as '{"Name": {"width": 2}}'"""
    )

    n_cycles: int = setting(50, SCHEDULE, "cycles an epoch", at_least=1)
    n_batches: int | Auto = setting(40, SCHEDULE, "updates a cycle", at_least=1)
    episodes_per_worker: int = setting(
        2,
        SCHEDULE,
        "episodes that each worker collects a cycle",
        at_least=1,
        at_most=MOST_EPISODES,
        aliases=("num_rollouts_per_mpi",),
    )
    num_envs: int | None = setting(
        None, SCHEDULE, "environments in each worker's batch", at_least=1, at_most=MOST_EPISODES
    )
    steps_per_cycle: int | Auto | None = setting(
        None,
        SCHEDULE,
        "collect this many steps a cycle on average, over all workers; 0: one round of episodes",
        at_least=0,
        at_most=MOST_EPISODES,
    )
    n_test_rollouts: int = setting(
        100,
        SCHEDULE,
        "evaluation episodes an epoch, in all; 0: none",
        at_least=0,
        at_most=MOST_EPISODES,
    )

    num_workers: int | None = setting(None, WORKERS, "workers; one a rank if unset", at_least=1)
    grad_reduce: Literal["sum", "mean"] = setting("sum", WORKERS, "of the workers' gradients")
    lr_scaling: Literal["none", "linear", "sqrt"] = setting(
        "none", WORKERS, "how the learning rates grow with the number of workers"
    )
    exact: bool = setting(False, WORKERS, "give the same bits on any number of ranks")

    algorithm: str = setting(
        "auto",
        LEARNING,
        f"{', '.join(ALGORITHMS[1:])}, or module:Name of a subclass of her.Algorithm; auto is dqn "
        "for discrete actions, iql for a dataset, and else ddpg",
    )
    algorithm_kwargs: dict[str, Any] = setting({}, LEARNING, "its options, as JSON")
    batch_size: int = setting(256, LEARNING, "transitions a worker in each update", at_least=1)
    hidden_sizes: tuple[int, ...] = setting(
        (256, 256, 256), LEARNING, "widths of the hidden layers", at_least=1
    )
    optimizer: Literal["adam", "sgd"] = setting("adam", LEARNING, "for actor and critic")
    adam_eps: float = setting(1e-8, LEARNING, "Adam's epsilon", at_least=1e-30)
    lr_actor: float = setting(0.001, LEARNING, "the actor's learning rate", above=0)
    lr_critic: float = setting(0.001, LEARNING, "the critic's learning rate", above=0)
    gamma: float | Auto = setting(0.98, LEARNING, "the discount", at_least=0, below=1)
    polyak: float = setting(
        0.95, LEARNING, "share of the target networks kept each cycle", at_least=0, below=1
    )
    relative_action_l2: float | Auto = setting(
        1.0, LEARNING, "penalty on the mean squared action, in reward units", at_least=0
    )
    clip_range: float = setting(5.0, LEARNING, "limit on normalised inputs", above=0)
    image_shift: float = setting(
        0.03, LEARNING, "the largest random shift of an image, by its side", at_least=0, below=0.5
    )
    clip_return: float | Literal["auto", "none"] = setting(
        "auto", LEARNING, "limit on the critic's targets; auto follows the rewards seen", above=0
    )
    dead_end_cost: bool = setting(
        True, LEARNING, "treat a terminal failure as missing the goal at every later step"
    )
    precision: Literal["fp32", "bf16", "auto"] = setting(
        "fp32", LEARNING, "of the matrix products in updates; auto takes bf16 where it is faster"
    )

    measure_units: bool = setting(False, UNITS, "measure them on the paper's own tasks too")
    reward_unit: float | Auto = setting("auto", UNITS, "the reward that counts as 1", above=0)
    action_l2: float | Auto = setting(
        "auto",
        UNITS,
        "the action penalty in the task's rewards, in place of the relative one",
        at_least=0,
    )
    clip_obs: float | Auto = setting("auto", UNITS, "limit on raw inputs", above=0)
    std_floor: float | Auto = setting("auto", UNITS, "the normaliser's least deviation", above=0)
    min_move: float | Auto = setting(
        "auto", UNITS, "a smaller change of the achieved goal is no move", above=0
    )

    buffer_size: int = setting(1_000_000, REPLAY, "transitions that each worker keeps", at_least=1)
    replay_strategy: str = setting(
        "future", REPLAY, f"the source of hindsight goals: {', '.join(STRATEGIES)} or module:name"
    )
    strategy_kwargs: dict[str, Any] = setting({}, REPLAY, "options for your own strategy, as JSON")
    replay_k: float = setting(4.0, REPLAY, "a share of k/(k+1) is relabelled", at_least=0)

    noise_eps: float | Auto = setting(
        0.2, EXPLORATION, "Gaussian noise on actions in [-1, 1]", at_least=0
    )
    random_eps: float | Auto = setting(
        0.3, EXPLORATION, "share of uniformly random actions", at_least=0, at_most=1
    )

    policy_delay: int = setting(2, TD3, "critic updates for each of the actor", at_least=1)
    target_noise: float = setting(0.2, TD3, "Gaussian noise on the target's action", at_least=0)
    target_noise_clip: float = setting(0.5, TD3, "limit on that noise", at_least=0)

    initial_temperature: float | Auto = setting(
        "auto", SAC, "the first weight of entropy; auto is 0.1 reward units", above=0
    )
    target_entropy: float | Auto = setting(
        "auto", SAC, "which the temperature steers for; auto is minus the action's size"
    )

    demos: str | None = setting(None, DEMOS, "an .npz file of episodes to learn from")
    demo_batch_size: int = setting(32, DEMOS, "of each worker's batch, those from it", at_least=1)
    bc_weight: float | Auto = setting(
        "auto",
        DEMOS,
        "weight of the cloning loss; auto is 1 reward unit, or the paper's 1,000",
        at_least=0,
    )
    q_filter: bool = setting(True, DEMOS, "clone only the actions that the critic prefers")

    n_step: int | Auto = setting(
        1, EXTRAS, "real steps in a target before it bootstraps", at_least=1
    )
    goal_offset: bool = setting(False, EXTRAS, "add desired minus achieved goal to the inputs")
    offset_only: bool = setting(False, EXTRAS, "with --goal-offset, hide the desired goal")
    layer_norm: bool = setting(False, EXTRAS, "normalise the critic's hidden layers")
    move_bonus: float | Auto = setting(
        0.0, EXTRAS, "share of a step's cost waived if the achieved goal moves", at_least=0, below=1
    )
    moving_share: float = setting(
        0.0, EXTRAS, "share of samples from before the achieved goal moves", at_least=0, at_most=1
    )
    wanted_share: float | Auto = setting(
        0.0, EXTRAS, "share of samples that lead to wanted but rare goals", at_least=0, at_most=1
    )
    desired_share: float | Auto = setting(
        0.0, EXTRAS, "share of hindsight goals that are past desired goals", at_least=0, at_most=1
    )
    near_miss: float | Auto = setting(
        0.0, EXTRAS, "share of a step's cost waived beside the goal", at_least=0, below=1
    )
    truncation_cost: float = setting(
        0.0, EXTRAS, "reward units charged for a truncation before the time limit", at_least=0
    )
    patience: int | Auto = setting(
        0, EXTRAS, "cut training episodes after so many steps of no progress; 0: never", at_least=0
    )
    state_prediction: float | Auto = setting(
        0.0, EXTRAS, "weight of predicting the critic's state from the actor's images", at_least=0
    )
    reward_radius: float = setting(
        0.0, EXTRAS, "train on the distance to the goal, up to this far", at_least=0
    )
    average_policy: bool = setting(
        False, EXTRAS, "test and save the target actor, a moving average"
    )
    train_horizon: int | None = setting(
        None, EXTRAS, "cut training episodes after this many steps", at_least=1
    )

    relative_inputs: bool = setting(False, FETCH, "see offsets, and no absolute x or y")
    mirror: bool = setting(False, FETCH, "mirror half of each batch from left to right")
    rotations: int = setting(
        1, FETCH, "turn each sample by one of this many angles", at_least=1, at_most=360
    )
    leash_share: float = setting(
        0.0, FETCH, "share of episodes that pull the gripper to the object", at_least=0, at_most=1
    )
    leash_radius: float = setting(0.07, FETCH, "metres beyond which the leash pulls", at_least=0)
    leash_spread: float = setting(
        0.04, FETCH, "deviation of the leash's aim from the object, in metres", at_least=0
    )
    leash_grasp: bool = setting(False, FETCH, "within its radius, the leash closes the fingers")
    coast: bool = setting(False, FETCH, "train Slide on where the puck will stop")

    n_epochs: int = setting(50, JOB, "epochs to train", at_least=1)
    total_steps: int | None = setting(
        None, JOB, "steps to train, over all workers, in place of --n-epochs", at_least=1
    )
    total_updates: int | None = setting(
        None, JOB, "updates to train, in place of --n-epochs", at_least=1
    )
    max_minutes: float | None = setting(
        None, JOB, "save and stop, with status 75, after this long", above=0
    )
    save_dir: str = setting("runs", JOB, "where new run folders are made")
    run_dir: str | None = setting(None, JOB, "the run folder itself, in place of --save-dir")
    resume_if_exists: bool = setting(False, JOB, "go on with the run in --run-dir, if there is one")
    accept_edits: bool = setting(
        False, JOB, "resume although your code or data was edited: the experiment is the same"
    )
    save_interval: int = setting(1, JOB, "epochs between checkpoints", at_least=1)
    threads: int = setting(1, JOB, "compute threads a rank", at_least=1, at_most=1024)
    device: Literal["cpu", "cuda"] = setting("cpu", JOB, "where the updates are computed")
    eager: bool = setting(False, JOB, "use plain autograd, so that a breakpoint in a loss works")
    tensorboard: bool = setting(False, JOB, "write the log for TensorBoard too")

    def __post_init__(self) -> None:
        for name in ("env_name", "algorithm"):
            if callable(named := getattr(self, name)):
                object.__setattr__(self, name, Reference.to(named))
        for field in dataclasses.fields(self):
            object.__setattr__(self, field.name, checked(field, getattr(self, field.name)))
        if self.resume_if_exists and self.run_dir is None:
            raise InputError("--resume-if-exists needs --run-dir, to know where to look.")
        if self.exact and self.threads > 1:
            raise InputError("--exact needs --threads 1: more threads add in another order.")
        for name, words in (("algorithm", ALGORITHMS), ("replay_strategy", STRATEGIES)):
            if ":" not in (named := getattr(self, name)) and named not in words:
                raise InputError(
                    f"{flag_name(name)} takes {', '.join(words)} or module:name, not "
                    f"{named!r}.{did_you_mean(named, words)}"
                )
        if self.demos and self.demo_batch_size >= self.batch_size:
            raise InputError("--demo-batch-size is a part of --batch-size, and must be smaller.")
        if self.total_steps and (self.dataset or self.total_updates):
            raise InputError(
                "--dataset takes no steps, so give --total-updates in place of --total-steps."
                if self.dataset
                else "Give --total-steps or --total-updates, not both."
            )
        self._refuse_idle_settings()

    def _refuse_idle_settings(self) -> None:
        """A setting that would do nothing, or harm, is a mistake that must not pass in silence."""
        unmet = {
            TD3: self.algorithm in {*ALGORITHMS} - {"td3"} and "--algorithm td3",
            SAC: self.algorithm in WITHOUT_ENTROPY and "--algorithm sac or tqc",
            DEMOS: not self.demos and "a run with --demos",
        }
        for group, need in unmet.items():
            if need and (changed := changed_in(self, group)):
                raise InputError(f"{flag_name(changed[0])} is for {need}.")

    @classmethod
    def from_preset(cls, name: str, **changes: Any) -> "Config":
        """The preset's values for the task that `changes` names, with `changes` on top."""
        changes = by_field_name(changes)
        if changes.get("dataset"):
            changes.setdefault("env_name", NO_TASK)
        env_name = cls(env_name=changes.get("env_name", cls.env_name)).env_name
        return cls(**overlay(preset_values(name, env_name), changes))


FIELDS = {field.name: field for field in dataclasses.fields(Config)}
_ALIASES = {alias: name for name, field in FIELDS.items() for alias in about(field).aliases}


def changed_in(config: Config, group: str) -> list[str]:
    """The settings of a group that are not at their defaults."""
    return [
        name
        for name, field in FIELDS.items()
        if about(field).group == group
        and getattr(config, name) not in (field.default, PAPER_UNITS.get(name, field.default))
    ]


def workers_of(config: Config) -> int:
    """The number of workers. Start-up fills in an unset one from the ranks."""
    return config.num_workers or 1


def budget_of(config: Config) -> tuple[str, int]:
    """The column of the log that limits the run, and its limit."""
    if config.total_updates:
        return "updates", config.total_updates
    return ("env_steps", config.total_steps) if config.total_steps else ("epoch", config.n_epochs)


def usual_cycles(config: Config, horizon: int) -> int:
    """Those of a whole run, if episodes last for this horizon."""
    column, amount = budget_of(config)
    steps, updates = usual_steps_per_cycle(config, horizon), int(config.n_batches)
    if column == "epoch":
        return amount * config.n_cycles
    return -(-amount // (updates if column == "updates" else steps))


def usual_steps_per_cycle(config: Config, horizon: int) -> int:
    """Over all workers, if episodes last for this horizon."""
    if config.dataset:
        return 0
    return int(config.steps_per_cycle or workers_of(config) * config.episodes_per_worker * horizon)


def field_name(key: str) -> str:
    name = key.strip().removeprefix("--").replace("-", "_").lower()
    return _ALIASES.get(name, name)


def by_field_name(values: Mapping[str, Any]) -> dict[str, Any]:
    """The same values under the names of their fields, however the keys were spelt."""
    renamed: dict[str, Any] = {}
    for key, value in values.items():
        name = field_name(key)
        if name not in FIELDS:
            raise InputError(f"There is no setting {key!r}.{did_you_mean(name, FIELDS)}")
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


def identity_of(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The experiment as JSON has it, without the modules of the user's code, which may move."""
    values: dict[str, Any] = json.loads(json.dumps(experiment_of(settings)))
    for name in values.keys() & CODE_SETTINGS:
        named = values[name]
        values[name] = name_in(named) if isinstance(named, str) else list(map(name_in, named))
    return values
