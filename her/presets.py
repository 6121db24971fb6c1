"""Named sets of values for the settings. A preset holds no code of its own."""

from typing import Any

from her.errors import InputError, did_you_mean

_ANY_TASK: dict[str, dict[str, Any]] = {
    "reference": {},
    "paper": {"num_workers": 19},
}
PRESET_NAMES = tuple(_ANY_TASK)


def preset_values(name: str, env_name: str) -> dict[str, Any]:
    """What the preset changes from the defaults, for this task."""
    if name not in PRESET_NAMES:
        raise InputError(
            f"There is no preset {name!r}; there are {', '.join(PRESET_NAMES)}."
            + did_you_mean(str(name), PRESET_NAMES)
        )
    return dict(_ANY_TASK[name])
