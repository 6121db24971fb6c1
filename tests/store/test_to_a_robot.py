"""From a simulator with a privileged critic to a task that shows only what the actor needs."""

import json

import numpy as np
import pytest
from remembering import Attending, Graph, along, played
from support import ROOT, python_example, started, tiny

import her

SIMULATOR = {
    "env_name": "remembering:Weighed-v0",
    "actor_keys": ["observation", "achieved_goal", "desired_goal"],
    "goal_offset": True,
    "n_epochs": 1,
}
ROBOT = {"shows_weight": False}
STATES = {
    "none": {},
    "history": {"history": 3},
    "memory": {"memory": "gru", "history": 3},
    "a plugin's memory": {"plugins": [Attending], "history": 3},
    "an own actor": {"algorithm": f"{ROOT}/experiments/ideas/chunks.py:Chunks", "n_step": 2},
}


@pytest.mark.parametrize("state", STATES)
def test_a_policy_scores_alike_without_its_critics_entries(state, cli):
    folder = her.train(tiny(**SIMULATOR, **STATES[state]))
    flags = ["eval", folder, "--allow-import", "--json", "--episodes", 3, "--env-kwargs"]
    simulated, real = (json.loads(cli(*flags, json.dumps(each))[1]) for each in ({}, ROBOT))
    assert real["final_distance"] == pytest.approx(simulated["final_distance"], abs=1e-5)


@pytest.mark.parametrize("source", ["", "policy.safetensors"])
@pytest.mark.parametrize("state", STATES)
def test_fine_tuning_there_begins_with_the_same_actions(state, source):
    folder = her.train(tiny(**SIMULATOR, **STATES[state]))
    code = {name: STATES[state][name] for name in STATES[state].keys() - {"history", "memory"}}
    robot = tiny(env_name=SIMULATOR["env_name"], env_kwargs=ROBOT, single_instance=True, **code)
    trainer = started(her.Config(**vars(robot) | {"init_from": folder / source}))
    env = her.make_env(SIMULATOR["env_name"], **ROBOT)
    observations, actions = played(trainer.result, env, 1)
    stored = her.load_policy(folder, allow_import=True, plugins=[Attending])
    np.testing.assert_allclose(along(stored, observations), actions, atol=1e-5)
    assert trainer.learner.actor_frozen_for > 0


def test_a_task_that_lacks_an_actors_entry_is_refused(refusal):
    folder = her.train(tiny(**SIMULATOR | {"actor_keys": ["weight", "desired_goal"]}))
    line = refusal("eval", folder, "--allow-import", "--env-kwargs", json.dumps(ROBOT))
    assert "weight" in line


@pytest.mark.parametrize(
    ("source", "asked", "words"),
    [
        ({}, {"history": 3}, "have --history 1"),
        ({"history": 3}, {"history": 4}, "have --history 3"),
        ({"history": 3}, {"memory": "gru"}, "has no memory"),
        ({"history": 3, "plugins": [Attending]}, {}, "needs --plugins"),
    ],
)
def test_a_warm_start_keeps_the_history(source, asked, words):
    folder = her.train(tiny(n_epochs=1, **source))
    with pytest.raises(her.InputError, match=words):
        her.train(tiny(init_from=folder, **asked))


def test_the_onnx_file_names_its_inputs_units_and_bounds(cli):
    folder = her.train(tiny(**SIMULATOR | {"clip_range": 1.0}))
    assert cli("export", folder, "-o", "policy.onnx")[0] == 0
    graph = Graph("policy.onnx")
    inputs, outputs = graph.about["inputs"], graph.about["outputs"]
    assert [*inputs] == [one.name for one in graph.session.get_inputs()] == SIMULATOR["actor_keys"]
    assert [*outputs] == ["action"]
    assert (outputs["action"]["low"], outputs["action"]["high"]) == ([-1, -1], [1, 1])
    assert all(about["units"] for about in (inputs | outputs).values())

    first, _ = her.make_env(SIMULATOR["env_name"]).reset(seed=0)
    high = np.array(inputs["observation"]["high"])
    below, at, beyond = (
        along(graph, [first | {"observation": high + offset}]) for offset in (-0.01, 1e-5, 1)
    )
    assert (at == beyond).all() and (at != below).any()


def test_an_entry_may_be_called_state(cli):
    folder = her.train(
        tiny(env_name=SIMULATOR["env_name"], env_kwargs={"entry": "state"}, history=2)
    )
    assert cli("export", folder, "-o", "policy.onnx")[0] == 0
    env = her.make_env(SIMULATOR["env_name"], entry="state")
    observations, actions = played(her.load_policy(folder), env, 1)
    np.testing.assert_allclose(along(Graph("policy.onnx"), observations), actions, atol=1e-4)


@pytest.mark.parametrize("history", [1, 3])
@pytest.mark.parametrize("keys", [None, ["observation", "desired_goal"]])
def test_the_manuals_numpy_recipe_works_with_keys_and_a_history(keys, history):
    folder = her.train(tiny(**SIMULATOR | {"actor_keys": keys}, history=history))
    env = her.make_env(SIMULATOR["env_name"], shows_weight=not keys)
    observations, actions = played(her.load_policy(folder), env, 1)
    exec(python_example("files.md"), recipe := {})
    past = []
    by_numpy = [recipe["act"](folder / "policy.safetensors", one, past) for one in observations]
    np.testing.assert_allclose(by_numpy, actions, atol=1e-5)
