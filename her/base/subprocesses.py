"""Tries something that may crash or hang."""

import os
import subprocess

_PATIENCE_SECONDS = 60


def failure_of(command: list[str], variables: dict[str, str]) -> str | None:
    """Why a command failed, or None. In a process of its own, a crash cannot end ours."""
    try:
        done = subprocess.run(
            command,
            env={**os.environ, **variables},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=_PATIENCE_SECONDS,
        )
    except subprocess.TimeoutExpired:
        return f"no answer in {_PATIENCE_SECONDS} s. Check that this host's name resolves."
    if done.returncode == 0:
        return None
    causes = [line for line in done.stderr.splitlines() if "Error: " in line]
    return causes[0].partition("Error: ")[2] if causes else " ".join(done.stderr.split())[:400]
