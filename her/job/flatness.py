"""Tells from the log why a run does not learn. Slow starters, as Push is, must pass."""

from collections.abc import Sequence
from statistics import fmean

from her.store.log import Row

# The evidence that is needed while a run goes on, and at its end, when it can learn no more.
_STILL_EPISODES = {False: 500, True: 50}
_PASSING_EPOCHS = {False: 10, True: 3}
_LEAST_UPDATES = {False: 5000, True: 500}
_LEARNT, _FAR_ABOVE, _GAIN = 0.5, 0.3, 0.1  # as success rates


def why_flat(rows: Sequence[Row], is_finished: bool, at_start: float | None = None) -> str | None:
    """`at_start` is the success rate that a warm start began with."""
    first, last = rows[0], rows[-1]
    if is_finished and at_start and last["success_rate"] < at_start - _FAR_ABOVE:
        return (
            f"The run began with a success_rate of {at_start:.0%} and ends with "
            f"{last['success_rate']:.0%}, so its source is the better policy. Try a lower "
            "--lr-actor, or keep the source's episodes in the batches with --demos."
        )
    if last.get("success_rate", _LEARNT) >= _LEARNT or not last["episodes"]:
        return None
    if last["episodes"] >= _STILL_EPISODES[is_finished] and not any(
        row.get("goal_moved_rate") for row in rows
    ):
        return (
            f"The achieved goal has not moved in any of {last['episodes']:,} training episodes "
            "(goal_moved_rate is 0), so hindsight has nothing to learn from. Check that actions "
            "can change achieved_goal. If they can, start nearer to the object, or give --demos."
        )
    if last["updates"] < _LEAST_UPDATES[is_finished]:
        return None
    recent = rows[-_PASSING_EPOCHS[is_finished] :]
    if (is_finished or len(recent) == _PASSING_EPOCHS[False]) and all(map(_only_passes, recent)):
        return (
            f"{last['success_any']:.0%} of the evaluation episodes reach the goal (success_any), "
            "but "
            f"{last['success_rate']:.0%} end there (success_rate). If reaching it is enough, let "
            "the task terminate on success. If not, check that the agent can stop at the goal."
        )
    if is_finished and len(rows) > 1:
        late = fmean(row["success_rate"] for row in rows[-max(1, len(rows) // 4) :])
        if max(late, last["success_rate"]) < first["success_rate"] + _GAIN:
            moved = next(row["goal_moved_rate"] for row in rows[::-1] if "goal_moved_rate" in row)
            return (
                f"The run ends with no clear gain: success_rate was {first['success_rate']:.0%} "
                f"after the first epoch and is {last['success_rate']:.0%} now, and the achieved "
                f"goal moves in {moved:.0%} of the training episodes. Train for "
                "longer (some tasks are flat for dozens of epochs), or follow the manual's guide "
                '"When a task does not learn".'
            )
    return None


def _only_passes(row: Row) -> bool:
    ends_there = row["success_rate"]
    return bool(row.get("success_any", 0) >= max(ends_there + _FAR_ABOVE, 2 * ends_there))
