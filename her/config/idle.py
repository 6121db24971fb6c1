"""Settings that the algorithm, the task or another setting leaves without effect."""

from collections.abc import Collection, Iterator

from her.config.fields import flag_name
from her.config.presets import preset_values
from her.config.settings import FIELDS, PAPER_UNITS, Config

_FOR_COLLECTING = (
    *("noise_eps", "random_eps", "noise_correlation", "anneal_after", "patience", "train_horizon"),
    *("steps_per_cycle", "num_envs", "leash_share", "coast"),
)


def idle_settings(
    config: Config, algorithm: str, ignored: Collection[str], *, has_images: bool
) -> Iterator[str]:
    """Yield a warning for each. An error would be wrong, as ablating a preset leaves them."""
    leash = ("leash_radius", "leash_spread", "leash_grasp")
    uses_moves = config.move_bonus or config.wanted_share or config.moving_share or config.plugins
    tuned = preset_values("tuned", config.env_name)
    # The preset gives these under a dataset too, so only other values are the user's.
    own = [x for x in ("episodes_per_worker", "truncation_cost") if getattr(config, x) != tuned[x]]
    for names, is_idle, cause in (
        (["offset_only"], not config.goal_offset, "without --goal-offset"),
        (leash, not config.leash_share, "without --leash-share"),
        (sorted(ignored), True, f"under {algorithm}"),
        ([*_FOR_COLLECTING, *own], config.dataset, "with --dataset, which takes no steps"),
        (["image_shift"], not has_images, "where the networks see no image"),
        (["test_env_kwargs"], not config.n_test_rollouts, "under --n-test-rollouts 0"),
        (["adam_eps"], config.optimizer != "adam", "without Adam"),
        (["relative_action_l2"], config.action_l2 != "auto", "beside --action-l2"),
        (["replay_k"], config.replay_strategy == "none", "under --replay-strategy none"),
        (["replay_strategy", "desired_share"], not config.replay_k, "under --replay-k 0"),
        (["min_move"], not uses_moves, "without --move-bonus, --wanted-share or --moving-share"),
    ):
        for name in names if is_idle else ():
            usual: tuple[object, ...] = (
                FIELDS[name].default,
                PAPER_UNITS.get(name, "auto"),
                "auto",
                {},
            )
            if getattr(config, name) not in usual:
                yield f"{flag_name(name)} has no effect {cause}."
