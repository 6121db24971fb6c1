"""Names of tasks. Nothing here imports a simulator."""

import re

from her.errors import InputError

_LIBRARY_PREFIX = "gymnasium_robotics:"
_OLD_FETCH_ID = re.compile(r"(Fetch(?:Reach|Push|PickAndPlace|Slide)(?:Dense)?)(?:-v[0-3])?")


def current_id(env_name: str) -> str:
    """The id to run: v4 for an older Fetch id, and any other id as it is."""
    env_name = env_name.removeprefix(_LIBRARY_PREFIX)
    old = _OLD_FETCH_ID.fullmatch(env_name)
    return f"{old[1]}-v4" if old else env_name


def require_consent_to_import(stored: str, named: str | None, allow_import: bool) -> None:
    """Importing a module runs its code, so a stored file alone must not be able to cause it."""
    module, colon, _ = stored.partition(":")
    if colon and named != stored and not allow_import:
        raise InputError(
            f"The stored task {stored} needs the module {module!r}, and importing it runs its "
            f"code. If you trust it, add --allow-import or --env-name {stored}."
        )
