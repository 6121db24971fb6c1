"""Named sets of values for the settings. A preset holds no code of its own."""

from typing import Any

from her.base.errors import InputError, did_you_mean
from her.base.ids import fetch_task

Values = dict[str, Any]

# Short cycles, and quick targets.
_NIMBLE: Values = {
    "num_workers": 2,
    "episodes_per_worker": 1,
    "n_test_rollouts": 50,
    "polyak": 0.7,
}
# On top of these, the tuned preset has `auto` for every setting that can be derived from a task.
_TUNED: Values = {
    **_NIMBLE,
    "n_epochs": 30,
    "replay_k": 6.0,
    "goal_offset": True,
    "offset_only": True,
    "measure_units": True,
    "truncation_cost": 1.0,
    "layer_norm": True,
    "average_policy": True,
}
_FOR_ANY_TASK: dict[str, Values] = {"reference": {}, "paper": {"num_workers": 19}, "tuned": _TUNED}
_FAST: Values = {
    **_NIMBLE,
    "batch_size": 128,
    "hidden_sizes": (128, 128, 128),
    "gamma": 0.95,
    "random_eps": 0.2,
    "n_step": 2,
    "n_cycles": 25,
    "n_batches": 80,
    "relative_action_l2": 0.5,
    "relative_inputs": True,
    "mirror": True,
    "rotations": 360,
}
_FAST_BY_TASK: dict[str, Values] = {
    "Reach": {**_FAST, "n_epochs": 3, "n_cycles": 10},
    "Push": {
        **_FAST,
        "n_epochs": 6,
        "n_cycles": 50,
        "lr_actor": 0.002,
        "lr_critic": 0.002,
        "anneal_after": 5000,
        "near_miss": 0.7,
        "average_policy": True,
        "leash_share": 0.8,
    },
    "PickAndPlace": {
        **_FAST,
        "n_epochs": 14,
        "polyak": 0.8,
        "relative_action_l2": 0.3,
        "rotations": 4,
        "leash_share": 0.5,
        "leash_radius": 0.03,
        "leash_spread": 0.005,
        "leash_grasp": True,
    },
    "Slide": {
        **_FAST,
        "total_steps": 80_000,
        "n_cycles": 200,
        "n_batches": 20,
        "n_test_rollouts": 100,
        "lr_actor": 0.002,
        "lr_critic": 0.002,
        "gamma": 0.93,
        "polyak": 0.8,
        "relative_action_l2": 1.0,
        "replay_k": 2.0,
        "noise_eps": 0.15,
        "random_eps": 0.05,
        "n_step": 1,
        "layer_norm": True,
        "average_policy": True,
        "train_horizon": 16,
        "rotations": 1,
        "leash_share": 0.5,
        "leash_radius": 0.06,
        "coast": True,
        "reward_radius": 0.2,
    },
}
PRESET_NAMES = (*_FOR_ANY_TASK, "fast")


def fixed_values(name: str, env_name: str) -> Values:
    """The preset's values for this task, before any is left to be derived."""
    if name not in PRESET_NAMES:
        raise InputError(
            f"There is no preset {name!r}; there are {', '.join(PRESET_NAMES)}."
            + did_you_mean(str(name), PRESET_NAMES)
        )
    if name in _FOR_ANY_TASK:
        return dict(_FOR_ANY_TASK[name])
    values = _FAST_BY_TASK.get(fetch_task(env_name) or "")
    if values is None:
        raise InputError(
            f"--preset fast is for the Fetch tasks {', '.join(_FAST_BY_TASK)}, not {env_name}. "
            "--preset tuned is for any task."
        )
    return dict(values)
