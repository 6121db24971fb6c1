"""The trained, stored, loaded, exported and warm-started policy give the same action."""

import json
from dataclasses import replace

import numpy as np

from ledger import matching
from ledger.building import task_settings
from ledger.controls import action_space
from ledger.observations import IMAGE, flattened, leaves_of, observation_at
from ledger.runs import command
from ledger.stateful import actions_along, loaded

_EPISODES_OF_HER_EVAL = 3


def check_actions(trial):
    for run in trial.runs:
        _check_bounds(run.ledger, run.kind, "training")
        if run.has_task:
            _check_stored_policies(run)
        if run.source and run.has_task:
            _check_warm_start(run)
        elif not run.kind.is_discrete:
            _check_range(run)
    if trial.draw.use.evaluates:
        _check_her_eval(trial.runs[-1])
    if trial.draw.use.exports_to_onnx:
        _check_export(trial.runs[-1])


def _check_bounds(ledger, kind, activity):
    assert not ledger.illegal_actions, (
        f"actions: {activity} sent {ledger.illegal_actions[0]!r} to {action_space(kind)}."
    )


def _check_range(run):
    space = action_space(run.kind)
    expected = [space.low, space.high]
    if not run.has_task:
        logged = [step.action for episode in run.logged for step in episode.steps]
        expected = [np.min(logged, axis=0), np.max(logged, axis=0)]
    assert np.allclose(run.action_bounds, expected), (
        f"actions: the policy's bounds are {run.action_bounds}, and not {expected}."
    )


def _check_stored_policies(run):
    latest = loaded(run.folder)
    assert _follow(latest, run.evaluations[-1]), (
        "actions: the loaded policy acts otherwise than the last evaluation did."
    )
    rates = [float(row["success_rate"]) for row in run.log]
    best_epoch = max(range(len(rates)), key=lambda epoch: (rates[epoch], epoch))
    best = loaded(run.folder / "best.safetensors")
    assert _follow(best, run.evaluations[best_epoch]), (
        "actions: best.safetensors acts otherwise than the best evaluation did."
    )
    if not run.kind.is_discrete:
        space = action_space(run.kind)
        actions = actions_along(latest, run.evaluations[-1]).astype(space.dtype)
        assert ((space.low <= actions) & (actions <= space.high)).all(), (
            f"actions: the loaded policy leaves {space}."
        )


def _check_warm_start(run):
    source = loaded(run.source)
    # SAC and TQC explore with noise of their own, and an averaged policy lags behind its actor.
    is_noisy = run.settings["algorithm"] in ("sac", "tqc")
    has_other_actor = run.source.is_dir() and run.settings["average_policy"]
    is_nudged = run.earlier and run.settings["nudge"]
    if not (is_noisy or has_other_actor or is_nudged or "dataset" in run.asked):
        first = [one for stored, one in matching.collected(run) if one and stored.cycle == 0]
        if run.earlier:  # Its normaliser moves on after the first round.
            first = first[: run.settings["episodes_per_worker"]]
        assert _follow(source, first), (
            "actions: a warm start begins to train with other actions than its source's."
        )
    first_cycle = next(mark for mark in run.notes.marks if mark.event == "cycle")
    stored = [episode for _, episode in matching.with_their_episodes(run, run.notes.stored)]
    others = [one for one in run.ledger.played(0, first_cycle.resets_so_far) if one not in stored]
    greedy = [episode for episode in others if _follow(source, [episode])]
    assert len(greedy) >= run.settings["n_test_rollouts"], (
        f"actions: a warm start tried its source's actions in only {len(greedy)} episodes."
    )


def _check_her_eval(run):
    """Another horizon must leave the task's other options as the run had them."""
    kind = replace(run.kind, horizon=4)
    task = task_settings(kind)
    flags = ["--allow-import", "--env-kwargs", json.dumps({"horizon": kind.horizon})]
    if run.is_live or not run.has_task:
        flags = ["--env-name", task["env_name"], "--env-kwargs", json.dumps(task["env_kwargs"])]
        flags.append("--allow-import")
    printed, ledger = command(
        "eval", run.folder, "--episodes", _EPISODES_OF_HER_EVAL, "--json", *flags
    )
    assert set(ledger.instances) == {kind}, (
        f"actions: her eval acted in {ledger.instances[-1]}, and not in the run's task."
    )
    _check_bounds(ledger, kind, "her eval")
    episodes = ledger.played()[-_EPISODES_OF_HER_EVAL:]
    assert _follow(loaded(run.folder), episodes), (
        "actions: her eval acts otherwise than the loaded policy."
    )
    reported = json.loads(printed)["success_rate"]
    successes = [episode.steps[-1].success for episode in episodes]
    assert np.isclose(reported, np.mean(successes), atol=1e-4), (
        f"actions: her eval reports {reported} for actions whose successes were {successes}."
    )


def _check_export(run):
    import onnxruntime  # It is slow to import, and few draws need it.

    path = run.folder.parent / "policy.onnx"
    command("export", run.folder, "-o", path, "--allow-import")
    graph = onnxruntime.InferenceSession(path)
    episodes = run.evaluations[-1] if run.has_task else run.logged
    exported = np.concatenate([_graph_actions(graph, episode) for episode in episodes])
    expected = actions_along(loaded(run.folder), episodes)
    assert _same_actions(run.kind, exported, expected), (
        f"actions: the ONNX graph gives {exported[:3]}, and the loaded policy {expected[:3]}."
    )


def _graph_actions(graph, episode):
    types = {"tensor(float)": np.float32, "tensor(double)": np.float64, "tensor(uint8)": np.uint8}
    asked = graph.get_inputs()
    state = {one.name: np.zeros(one.shape[1:]) for one in asked if one.name == "state"}
    actions = []
    for t in range(len(episode)):
        row = _graph_inputs(observation_at(episode, t)) | state
        inputs = {one.name: np.array([row[one.name]], types[one.type]) for one in asked}
        action, *following = graph.run(["action", "next_state"][: 1 + len(state)], inputs)
        state = {"state": following[0][0]} if following else {}
        actions.append(action[0])
    return np.array(actions)


def _graph_inputs(observation):
    """A graph may ask for whole entries, or for the arrays in them."""
    arrays = observation | {".".join(path): leaf for path, leaf in leaves_of(observation)}
    return {name: entry if name == IMAGE else flattened(entry) for name, entry in arrays.items()}


def _follow(policy, episodes):
    """Whether every action in the episodes is the policy's, as far as the task's bounds allow."""
    kind = episodes[0].kind
    actions = actions_along(policy, episodes)
    if not kind.is_discrete:
        actions = np.clip(actions, action_space(kind).low, action_space(kind).high)
    taken = np.array([step.action for episode in episodes for step in episode.steps])
    return _same_actions(kind, actions, taken)


def _same_actions(kind, actions, others):
    if kind.is_discrete or actions.shape != others.shape:
        return np.array_equal(actions, others)
    space = action_space(replace(kind, action_range=1.0))
    return (abs(actions - others) <= 1e-4 * (space.high - space.low)).all()
