"""Warns of settings that the algorithm, the task or another setting leaves without effect.

An error would be wrong, since switching off a part of a preset leaves such settings behind.
"""

from collections.abc import Collection, Iterable, Iterator

from her.base.errors import warn
from her.config.fields import flag_name
from her.config.settings import FIELDS, PAPER_UNITS, Config, preset_values
from her.envs.task import Task
from her.plugins.loading import algorithm_spec

_FOR_COLLECTING = (
    *("noise_eps", "random_eps", "noise_correlation", "anneal_after", "patience", "train_horizon"),
    *("steps_per_cycle", "num_envs", "nudge", "leash_share", "coast"),
)


def warn_of_unused_settings(
    asked: Config, config: Config, task: Task, among: Collection[str] = FIELDS
) -> None:
    """`config` is `asked` with its algorithm and its keys chosen."""
    for names, cause in _unused(asked, config, task):
        for name in names:
            usual: tuple[object, ...] = (
                FIELDS[name].default,
                PAPER_UNITS.get(name, "auto"),
                "auto",
                {},
            )
            if name in among and getattr(asked, name) not in usual:
                warn(f"{flag_name(name)} has no effect {cause}.")


def _unused(asked: Config, config: Config, task: Task) -> Iterator[tuple[Iterable[str], str]]:
    """Yield settings that would have no effect, with the cause."""
    layout = task.layout
    seen = layout.columns_of(config.actor_keys) | layout.columns_of(config.critic_keys)
    has_images = layout.is_image[[*seen]].any()
    algorithm = algorithm_spec(config)
    ignored = set(algorithm.kind.ignored_settings)
    if not algorithm.kind.adds_action_noise:
        ignored.add("noise_eps")
    if algorithm.kind.has_one_network and not (has_images or asked.plugins):
        ignored.add("lr_critic")
    yield sorted(ignored), f"under {algorithm}"

    if asked.dataset:
        # The tuned preset gives these two under a dataset too, so only other values are the user's.
        tuned = preset_values("tuned", asked.env_name)
        names = ("episodes_per_worker", "truncation_cost")
        given = [name for name in names if getattr(asked, name) != tuned[name]]
        yield [*_FOR_COLLECTING, *given], "with --dataset, which takes no steps"
        yield ["buffer_size"], "with --dataset, which sizes its own buffer"
    if not (asked.dataset or asked.demos or asked.keep_buffer):
        yield ["goal_entries"], "without --dataset or --demos"
    if not has_images:
        yield ["image_shift"], "where the networks see no image"
    if not asked.goal_offset:
        yield ["offset_only"], "without --goal-offset"
    if not asked.leash_share:
        yield ["leash_radius", "leash_spread", "leash_grasp"], "without --leash-share"
    if not asked.n_test_rollouts:
        yield ["test_env_kwargs"], "under --n-test-rollouts 0"
    if asked.optimizer != "adam":
        yield ["adam_eps"], "without Adam"
    if asked.action_l2 != "auto":
        yield ["relative_action_l2"], "beside --action-l2"
    if asked.replay_strategy == "none":
        yield ["replay_k"], "under --replay-strategy none"
    if not asked.replay_k:
        yield ["replay_strategy", "desired_share", "goal_noise"], "under --replay-k 0"
    if not (
        asked.move_bonus or asked.wanted_share or asked.moving_share or asked.nudge or asked.plugins
    ):
        yield ["min_move"], "without --move-bonus, --wanted-share, --moving-share or --nudge"
