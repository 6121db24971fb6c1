"""Strategies from the user's own file, as the docs show them."""

import sys
from pathlib import Path

import numpy as np
import pytest
from support import (
    collected,
    log_of,
    python_example,
    timeless_log,
    tiny,
    tiny_flags,
    trainer_for,
)

import her

MORE = """
def flat(steps, rng):
    return steps.t

def shifted(steps, rng, by):
    return steps.achieved_at(steps.t + by)

class Forgetful:
    def __init__(self, context): ...
    def state_dict(self): ...

class Spy(Hardest):
    def columns(self):
        return {"steps": self.context.env_steps}
"""


@pytest.fixture(autouse=True)
def _my_goals(_in_a_scratch_folder, monkeypatch):
    Path("my_goals.py").write_text(python_example("strategies.md") + MORE)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.delitem(sys.modules, "my_goals", raising=False)


def test_a_function_gets_its_options():
    config = tiny(replay_strategy="my_goals:soon", strategy_kwargs={"within": 1}, replay_k=1e9)
    trainer = collected(config)
    after = trainer.workers[0].sample(100).next_states
    assert (after[:, 2:4] == after[:, 4:]).all()


def test_a_class_reads_the_step_count_and_the_critic():
    trainer = trainer_for(tiny(replay_strategy="my_goals:Spy", num_workers=2))
    trainer.run_cycle()
    assert trainer.metrics()["strategy_steps"] == 60
    worker, networks = trainer.worker, trainer.model.networks
    steps = worker.buffer.steps_since(0)
    states = steps.states_at(steps.t)
    states[:, 4:] = 0.5
    inputs = trainer.policy.tensor_of(states)
    found = worker.plugins[0]._strategy.context.values(steps, states[:, 4:])
    assert found == pytest.approx(networks.critic(inputs, networks.actor(inputs)).detach().numpy())


def test_a_class_with_state_resumes_exactly_with_consent(refusal):
    settings = {"replay_strategy": "my_goals:Hardest", "strategy_kwargs": {"warm_up": 100}}
    her.train(tiny(run_dir="run", **settings, n_epochs=1))
    del sys.modules["my_goals"]
    named = ("--env-name", "toy_tasks:Point-v0")
    assert "--replay-strategy my_goals:Hardest" in refusal("train", "--resume", "run", *named)
    assert "my_goals" not in sys.modules
    her.resume("run", allow_import=True, n_epochs=2)
    assert timeless_log("run") == timeless_log(her.train(tiny(**settings)))
    assert float(log_of("run")[-1]["strategy_mean_value"]) != 0


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("my_goal:soon", {}, "Cannot import"),
        ("my_goals:son", {}, "Did you mean soon?"),
        ("my_goals:Hardest", {"candidate": 2}, "candidate"),
        ("my_goals:Forgetful", {}, "load_state_dict"),
        ("future", {"within": 2}, "within"),
    ],
)
def test_a_wrong_strategy_is_refused_at_the_start(refusal, name, options, message):
    assert message in refusal("train", *tiny_flags(replay_strategy=name, strategy_kwargs=options))
    assert not Path("runs").exists()


def test_goals_of_the_wrong_shape_are_an_error_and_not_broadcast():
    with pytest.raises(her.InputError, match="a finite goal for each step"):
        her.train(tiny(replay_strategy="my_goals:flat"))


@pytest.mark.parametrize("by", [-1, 2])
def test_a_strategy_cannot_read_beyond_the_episode(by):
    with pytest.raises(her.InputError, match="outside its episode"):
        her.train(tiny(replay_strategy="my_goals:shifted", strategy_kwargs={"by": by}))


def test_a_strategy_reads_each_entry_from_the_first_state_to_the_last():
    trainer = collected(tiny())
    steps = trainer.workers[0].buffer.steps_since(0)
    for t in (0, steps.length):
        entries = [steps.observation_at(t), steps.achieved_at(t), steps.desired_at(t)]
        assert np.array_equal(np.hstack(entries), steps.states_at(t))
