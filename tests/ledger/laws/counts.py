"""The log's steps and successes are the ledger's, and the updates are those that were promised."""

import math

import numpy as np

from ledger import matching
from ledger.building import ROWS


def check_counts(trial):
    for run in trial.runs:
        cycles = _training_episodes(run)
        _check_schedule(run, cycles)
        _check_log(run, cycles)
        if run.has_task:
            _check_evaluations(run)
        else:
            assert not run.ledger.instances, "counts: a run with no task built one."
        if run.is_single_instance or run.is_live:
            _check_instances(run)
        if run.is_single_instance and run.source:
            _check_no_probes(run, cycles)


def _training_episodes(run):
    """The episodes that the task played in each cycle."""
    cycles = run.played_before("cycle")
    if run.source:  # A warm start's first evaluation may fall into its first cycle.
        stored = [episode for _, episode in matching.collected(run)]
        cycles[0] = [episode for episode in cycles[0] if episode in stored]
    return cycles


def _steps_in(episodes):
    return sum(map(len, episodes))


def _rounded_up_to_rows(run, episodes):
    rows = ROWS if run.kind.batch != "none" else run.asked.get("num_envs", 1)
    return rows * math.ceil(episodes / rows)


def _check_schedule(run, cycles):
    asked = run.asked
    budget = asked.get("total_steps")
    steps = 0
    if budget:
        if run.earlier:  # Budgets add up as asked, and steps beyond the earlier cycles count here.
            used = len(run.earlier.played_before("cycle")) * asked["steps_per_cycle"]
            budget = 2 * budget - used
            steps = run.before_stage("env_steps") - used
        promised = math.ceil(budget / asked["steps_per_cycle"])
    else:
        promised = asked["n_epochs"] * asked["n_cycles"]
    assert len(cycles) == promised, f"counts: the run made {len(cycles)} of {promised} cycles."

    round_size = asked["num_workers"] * _rounded_up_to_rows(run, asked["episodes_per_worker"])
    for number, episodes in enumerate(cycles, start=1):
        steps += _steps_in(episodes)
        if not budget:
            expected = 0 if "dataset" in asked else round_size
            assert len(episodes) == expected, (
                f"counts: cycle {number} played {len(episodes)} episodes, and not {expected}."
            )
            continue
        # No cycle reads the budget, so that an extended run equals one that was long at once.
        due = number * asked["steps_per_cycle"]
        assert steps >= due, f"counts: cycle {number} ended after {steps} of {due} steps."
        before_last_round = steps - _steps_in(episodes[-round_size:])
        assert (
            not episodes or before_last_round < due or len(episodes) == round_size * (number == 1)
        ), f"counts: cycle {number} began a round after {before_last_round} of {due} steps."


def _check_log(run, cycles):
    epochs = [mark for mark in run.notes.marks if mark.event == "epoch"]
    per_epoch = run.asked["n_cycles"]
    expected_rows = math.ceil(len(cycles) / per_epoch)
    assert len(run.log) == len(epochs) == expected_rows, (
        f"counts: the log has {len(run.log)} rows for {expected_rows} epochs."
    )
    own_rows = run.asked["batch_size"] - run.asked.get("demo_batch_size", 0)
    for index, (row, mark) in enumerate(zip(run.log, epochs, strict=True)):
        cycles_so_far = cycles[: (index + 1) * per_epoch]
        so_far = [episode for cycle in cycles_so_far for episode in cycle]
        updates = len(cycles_so_far) * run.asked["n_batches"]
        _check_column(row, "env_steps", run.before_stage("env_steps") + _steps_in(so_far))
        _check_column(row, "episodes", run.before_stage("episodes") + len(so_far))
        _check_column(row, "updates", run.before_stage("updates") + updates)
        promised = updates * own_rows * run.asked["num_workers"]
        assert mark.rows_learnt_from == promised, (
            f"counts: the updates used {mark.rows_learnt_from} rows, and not {promised}."
        )
        new = [episode for cycle in cycles_so_far[index * per_epoch :] for episode in cycle]
        if new:
            _check_column(row, "train_success_rate", np.mean([x.steps[-1].success for x in new]))
        else:
            assert row.get("train_success_rate", "") in ("", "nan"), (
                "counts: an epoch with no training episodes has a train_success_rate."
            )


def _check_evaluations(run):
    count = run.asked["n_test_rollouts"]
    for played in run.played_before("epoch"):
        assert count <= len(played) <= _rounded_up_to_rows(run, count), (
            f"counts: an evaluation played {len(played)} episodes, and not {count}."
        )
    for row, episodes in zip(run.log, run.evaluations, strict=True):
        last_successes = [episode.steps[-1].success for episode in episodes]
        any_successes = [any(step.success for step in episode.steps) for episode in episodes]
        returns = [sum(step.reward for step in episode.steps) for episode in episodes]
        _check_column(row, "success_rate", np.mean(last_successes))
        _check_column(row, "success_any", np.mean(any_successes))
        _check_column(row, "mean_return", np.mean(returns))


def _check_column(row, name, truth):
    assert math.isclose(float(row[name]), truth, rel_tol=1e-4, abs_tol=1e-4), (
        f"counts: epoch {row['epoch']} logs {name} as {row[name]}, and it was {truth:.6g}."
    )


def _check_instances(run):
    """A stage opens the earlier task too."""
    tasks = 1 + bool(run.earlier and run.earlier.has_task and run.earlier.kind != run.kind)
    assert set(run.instances_by_job) == {tasks}, (
        f"counts: the jobs built {run.instances_by_job} instances of a task that allows one."
    )


def _check_no_probes(run, cycles):
    evaluated = (len(run.log) + 1) * _rounded_up_to_rows(run, run.asked["n_test_rollouts"])
    played = [episode for episode in run.ledger.episodes if episode.steps]
    if run.kind.batch != "none":
        played = run.ledger.played()
    probes = len(played) - sum(map(len, cycles)) - evaluated
    assert probes <= 0, f"counts: a warm start probed a single instance in {probes} episodes."
