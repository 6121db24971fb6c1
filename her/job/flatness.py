"""Tells from the log why a run does not learn. Slow starters, as Push is, must pass."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from her.store.log import Row


class _Evidence(NamedTuple):
    """How much of a run must have been seen before it is called flat."""

    episodes: int
    epochs: int
    updates: int


_WHILE_RUNNING = _Evidence(episodes=500, epochs=10, updates=5000)
_AT_THE_END = _Evidence(episodes=50, epochs=3, updates=500)  # The run can learn no more.
# These three are success rates, or differences between them.
_LEARNT = 0.5
_FAR_ABOVE = 0.3
_GAIN = 0.1


def why_flat(rows: Sequence[Row], is_finished: bool) -> str | None:
    """The rows are those of one stage."""
    last = rows[-1]
    at_start = rows[0].get("start_success_rate")
    if is_finished and at_start and last.get("success_rate", at_start) < at_start - _FAR_ABOVE:
        return (
            f"The run began with a success_rate of {at_start:.0%} and ends with "
            f"{last['success_rate']:.0%}, so its source is the better policy. Try a lower "
            "--lr-actor, or keep the source's episodes with --keep-buffer."
        )
    has_episodes = any("goal_moved_rate" in row for row in rows)
    if last.get("success_rate", _LEARNT) >= _LEARNT or not has_episodes:
        return None

    needed = _AT_THE_END if is_finished else _WHILE_RUNNING
    if last["episodes"] >= needed.episodes and not _has_goal_moved(rows):
        return (
            f"The achieved goal has not moved in any of {last['episodes']:,} training episodes "
            "(goal_moved_rate is 0), so hindsight has nothing to learn from. Check that actions "
            "can change achieved_goal. If they can, start nearer to the object, or give --demos."
        )
    if last["updates"] < needed.updates:
        return None
    has_enough_epochs = is_finished or len(rows) >= needed.epochs
    if has_enough_epochs and all(_only_passes(row) for row in rows[-needed.epochs :]):
        return (
            f"{last['success_any']:.0%} of the evaluation episodes reach the goal (success_any), "
            f"but {last['success_rate']:.0%} end there (success_rate). If reaching it is enough, "
            "let the task terminate on success. If not, check that the agent can stop at the goal."
        )
    if is_finished and len(rows) > 1:
        return _without_gain(rows)
    return None


def _has_goal_moved(rows: Sequence[Row]) -> bool:
    return any(row.get("goal_moved_rate") for row in rows)


def _without_gain(rows: Sequence[Row]) -> str | None:
    """A message, if neither the last epoch nor the last quarter is clearly above the first."""
    first_rate = rows[0]["success_rate"]
    last_rate = rows[-1]["success_rate"]
    quarter = max(1, len(rows) // 4)
    late_rate = fmean(row["success_rate"] for row in rows[-quarter:])
    if max(late_rate, last_rate) < first_rate + _GAIN:
        moved = next(row["goal_moved_rate"] for row in reversed(rows) if "goal_moved_rate" in row)
        return (
            f"The run ends with no clear gain: success_rate was {first_rate:.0%} "
            f"after the first epoch and is {last_rate:.0%} now, and the achieved "
            f"goal moves in {moved:.0%} of the training episodes. Train for "
            "longer (some tasks are flat for dozens of epochs), or follow the manual's guide "
            '"When a task does not learn".'
        )
    return None


def _only_passes(row: Row) -> bool:
    """Whether far more episodes pass through the goal than end there."""
    ends_there = row["success_rate"]
    return bool(row.get("success_any", 0) >= max(ends_there + _FAR_ABOVE, 2 * ends_there))
