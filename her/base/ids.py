"""Names of tasks. Nothing here imports a simulator."""

import re

NO_TASK = "none"  # This is the env_name of a run that has only a dataset.
_LIBRARY_PREFIX = "gymnasium_robotics:"
_FETCH_ID = re.compile(r"(Fetch(Reach|Push|PickAndPlace|Slide)(?:Dense)?)(?:-v[0-4])?")
_HAND_ID = re.compile(r"Hand(Reach|Manipulate(Block|Egg|Pen))\w*(-v\d)?")


def current_id(env_name: str) -> str:
    """The id to run: v4 for an older Fetch id, and any other id as it is."""
    # Without this check, `removeprefix` would turn every Reference into a plain str.
    if env_name.startswith(_LIBRARY_PREFIX):
        env_name = env_name.removeprefix(_LIBRARY_PREFIX)
    fetch = _FETCH_ID.fullmatch(env_name)
    return f"{fetch[1]}-v4" if fetch else env_name


def fetch_task(env_name: str) -> str | None:
    """Reach, Push, PickAndPlace or Slide, if the id is that of a stock Fetch task."""
    fetch = _FETCH_ID.fullmatch(current_id(env_name))
    return fetch[2] if fetch else None


def is_from_the_paper(env_name: str) -> bool:
    """Whether it is one of the Fetch or Shadow Hand tasks of Plappert et al. 2018."""
    return bool(fetch_task(env_name) or _HAND_ID.fullmatch(current_id(env_name)))
