"""Every stored step is one that the task made, or that the user brought from a file."""

import numpy as np
from gymnasium import spaces

from ledger import matching
from ledger.controls import action_space
from ledger.matching import DESIRED, same_numbers, true_states
from ledger.observations import IMAGE, observation_at


def check_steps(trial):
    for run in trial.runs:
        for stored, episode in matching.collected(run):
            _check_episode(run, stored, episode)
        if "dataset" in run.asked and not run.earlier:
            _check_dataset(run)
        samples = matching.samples(run)
        assert samples, "steps: the plugin was shown no sampled step."
        if run.kept:
            assert any(episode in run.kept for _, episode in samples), (
                "steps: a stage sampled none of the steps that it should keep."
            )
        for row, episode in samples:
            _check_sample(run, row, episode)
            _check_windows(run, row, episode)
        if run.kind.observations == "image":
            _check_images(run, samples)
        if trial.draw.use.needs_one_step:
            _check_one_step_inputs(run, samples)


def _check_episode(run, stored, episode):
    assert episode is not None, f"steps: no episode of the task began in {stored.states[0]}."
    assert len(stored.actions) == len(episode), (
        f"steps: {len(stored.actions)} steps were stored of an episode that had {len(episode)}."
    )
    assert same_numbers(run.kind, stored.states, true_states(episode)), (
        f"steps: her stored\n{stored.states}\nof an episode that showed\n{true_states(episode)}"
    )
    for action, step in zip(stored.actions, episode.steps, strict=True):
        _check_action(run, action, episode, step)


def _check_dataset(run):
    pairs = matching.with_their_episodes(run, run.notes.stored)
    for logged in run.logged:
        copies = [stored for stored, episode in pairs if episode is logged]
        assert copies, "steps: an episode of the dataset was never stored."
        # With no task, a dry run replays the logs first, and its actions are thrown away.
        _check_episode(run, copies[-1], logged)


def _check_action(run, stored, episode, step):
    assert _is_action_of(run, stored, episode, step), (
        f"steps: her stored the action {stored}, where the task got {step.action}."
    )


def _is_action_of(run, stored, episode, step):
    space = action_space(episode.kind)
    if run.kind.actions == "multi-binary":
        agrees = np.array_equal(stored, np.eye(2)[step.action].ravel())
    elif run.kind.is_discrete:
        agrees = np.array_equal(stored, spaces.flatten(space, step.action))
    else:
        low, high = run.action_bounds
        meant = np.clip(low + (stored + 1) / 2 * (high - low), space.low, space.high)
        agrees = (abs(meant - step.action) <= 1e-4 * (high - low)).all()
    return agrees


def _check_sample(run, row, episode):
    assert matching.is_true_step(row, episode), (
        f"steps: the task made no step from {row.stored_state} to {row.stored_next_state}, "
        f"as step {row.t} of {row.length}."
    )
    _check_action(run, row.action, episode, episode.steps[row.t])
    state, next_state = true_states(episode)[row.t : row.t + 2].copy()
    state[DESIRED] = next_state[DESIRED] = row.state[DESIRED]
    assert same_numbers(run.kind, row.state, state), (
        f"steps: relabelling changed more than the goal, from {state} to {row.state}."
    )
    # The truncation cost replays its step as one that gets nowhere.
    if row.one_step_state is not None and not episode.steps[row.t].left_early:
        assert same_numbers(run.kind, row.one_step_state, next_state), (
            f"steps: one_step_states has {row.one_step_state}, and not {next_state}."
        )


def _check_windows(run, row, episode):
    assert bool(row.windows) == (run.settings["history"] > 1), "steps: a sample lacks its history."
    true = true_states(episode)[:, :-2]
    furthest = min(row.t + run.settings["n_step"], len(episode))
    # A return may stop early, and the truncation cost replays its step as one that gets nowhere.
    bootstraps = [
        end
        for end in range(row.t + 1, furthest + 1)
        if same_numbers(run.kind, row.next_state[:-2], true[end])
        or episode.steps[end - 1].left_early
    ]
    ends = {"state": [row.t], "one_step_state": [row.t + 1], "next_state": bootstraps}
    for name, window in row.windows.items():
        assert any(_leads_to(run, window, episode, end) for end in ends[name]), (
            f"steps: before the {name} of step {row.t}, her has\n{window}\nof the episode\n{true}"
        )


def _leads_to(run, window, episode, end):
    """Whether it has the steps before this state of the episode, and none from before the reset."""
    states, actions, is_real = window
    times = np.arange(end - len(states), end)
    true = true_states(episode)[times.clip(min=0)]
    taken = zip(times[is_real], actions[is_real], strict=True)
    return (
        same_numbers(run.kind, states[:, :-2], true[:, :-2])
        and (is_real == (times >= 0)).all()
        and not actions[~is_real].any()
        and all(_is_action_of(run, action, episode, episode.steps[t]) for t, action in taken)
    )


def _check_images(run, samples):
    for batch in run.notes.batches:
        for index, image in zip(batch.extras["row"], batch.images.numpy(), strict=True):
            row, episode = samples[int(index)]
            times = [*range(row.t + 1 - run.settings["history"], row.t + 1)]
            if run.settings["memory"] == "none":  # A stack begins with the present image.
                times.insert(0, times.pop())
            shown = np.array([observation_at(episode, max(t, 0))[IMAGE] for t in times])
            if len(run.kind.image_shape) == 3:
                shown = np.moveaxis(shown, -1, -3)
            assert np.array_equal(image, shown.reshape(image.shape)), (
                "steps: a batch has an image that the task did not show in that state."
            )


def _check_one_step_inputs(run, samples):
    """The inputs are normalised, so they are compared with `next_inputs`, which is too."""
    for batch in run.notes.batches:
        gaps = (batch.one_step_inputs - batch.next_inputs).abs().amax(dim=1)
        for index, gap in zip(batch.extras["row"], gaps, strict=True):
            row, _ = samples[int(index)]
            if row.windows and run.settings["n_step"] > 1:  # The same state may have two pasts.
                continue
            if np.array_equal(row.one_step_state, row.next_state):
                is_same_image = run.kind.observations != "image" or run.settings["n_step"] == 1
                assert gap < 1e-4 or not is_same_image, (
                    "steps: one_step_inputs and next_inputs differ for one state."
                )
            elif not run.asked.get("actor_keys"):  # else they may differ only where no network sees
                assert gap > 0, "steps: one_step_inputs is the state after n steps."
