"""Named sets of values for the settings. A preset holds no code of its own."""

from typing import Any

from her.envs.ids import fetch_task
from her.errors import InputError, did_you_mean

Values = dict[str, Any]

_SMALL_AND_QUICK: Values = {
    "num_workers": 2,
    "episodes_per_worker": 1,
    "batch_size": 128,
    "hidden_sizes": (128, 128, 128),
    "precision": "auto",
    "n_batches": 50,
    "n_cycles": 25,
    "polyak": 0.7,
    "gamma": 0.95,
    "action_l2": 0.5,
    "random_eps": 0.2,
    "n_step": 2,
}
_ANY_TASK: dict[str, Values] = {
    "reference": {},
    "paper": {"num_workers": 19},
    "tuned": {**_SMALL_AND_QUICK, "goal_offset": True, "n_cycles": 100},
}
_FAST: Values = {
    **_SMALL_AND_QUICK,
    "relative_inputs": True,
    "mirror": True,
    "rotations": 360,
    "n_batches": 80,
    "n_test_rollouts": 50,
}
_FAST_BY_TASK: dict[str, Values] = {
    "Reach": {**_FAST, "n_cycles": 10, "n_epochs": 3},
    "Push": {**_FAST, "leash_share": 0.8, "lr_actor": 0.002, "lr_critic": 0.002, "n_epochs": 8},
    "PickAndPlace": {
        **_FAST,
        "leash_share": 0.8,
        "leash_radius": 0.03,
        "leash_spread": 0.005,
        "action_l2": 0.3,
        "rotations": 4,
        "polyak": 0.8,
        "n_batches": 100,
        "n_epochs": 14,
    },
    "Slide": {**_FAST},
}
PRESET_NAMES = (*_ANY_TASK, "fast")


def preset_values(name: str, env_name: str) -> Values:
    """What the preset changes from the defaults, for this task."""
    if name not in PRESET_NAMES:
        raise InputError(
            f"There is no preset {name!r}; there are {', '.join(PRESET_NAMES)}."
            + did_you_mean(str(name), PRESET_NAMES)
        )
    if name in _ANY_TASK:
        return dict(_ANY_TASK[name])
    if task := fetch_task(env_name):
        return dict(_FAST_BY_TASK[task])
    raise InputError(f"--preset fast is for the Fetch tasks, not {env_name}. Try --preset tuned.")
