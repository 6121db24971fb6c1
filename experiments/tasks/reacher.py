"""Gymnasium's Reacher as a goal task: bring the fingertip within 2 cm of the target."""

import gymnasium

import her


def make(render_mode: str | None = None) -> her.Env:
    return her.GoalWrapper(
        gymnasium.make("Reacher-v5", render_mode=render_mode),
        achieved=lambda seen, info: seen[4:6] + seen[8:10],  # the target plus the offset from it
        desired=[4, 5],
        tolerance=0.02,
        observation=[0, 1, 2, 3, 6, 7],  # without the target and the offset, which reveal the goal
    )
