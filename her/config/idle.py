"""Settings that another setting leaves without effect."""

from collections.abc import Iterator

from her.config.fields import flag_name
from her.config.settings import FIELDS, Config


def idle_settings(config: Config) -> Iterator[str]:
    """Yield a warning for each. An error would be wrong, as ablating a preset leaves them."""
    leash = ("leash_radius", "leash_spread", "leash_grasp")
    continuous = ("noise_eps", "noise_correlation", "saturation_penalty")
    uses_moves = config.move_bonus or config.wanted_share or config.moving_share or config.plugins
    for names, is_idle, cause in (
        (["offset_only"], not config.goal_offset, "without --goal-offset"),
        (leash, not config.leash_share, "without --leash-share"),
        (["noise_eps"], config.algorithm in ("sac", "tqc"), "where the actor samples its actions"),
        (continuous, config.algorithm == "dqn", "on discrete actions"),
        (["metric_features"], config.algorithm in ("tqc", "dqn"), "under TQC or DQN"),
        (["actor_interval"], config.algorithm in ("td3", "dqn"), "under TD3 or DQN"),
        (["anneal_after"], config.dataset, "with --dataset, which takes no steps"),
        (["adam_eps"], config.optimizer != "adam", "without Adam"),
        (["relative_action_l2"], config.action_l2 != "auto", "beside --action-l2"),
        (["replay_k"], config.replay_strategy == "none", "under --replay-strategy none"),
        (["replay_strategy", "desired_share"], not config.replay_k, "under --replay-k 0"),
        (["min_move"], not uses_moves, "without --move-bonus, --wanted-share or --moving-share"),
    ):
        for name in names if is_idle else ():
            if getattr(config, name) not in (FIELDS[name].default, "auto"):
                yield f"{flag_name(name)} has no effect {cause}."
