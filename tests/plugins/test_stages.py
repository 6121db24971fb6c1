"""What each stage of a plugin does to a run."""

import collections
import copy
import json
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from support import (
    collected,
    first_batches,
    log_of,
    python_example,
    some_observations,
    timeless_log,
    tiny,
)
from toy_plugins import Counting, Curious, Curriculum, OwnActor
from toy_tasks import near

import her
from her.plugins.state import decode, encode
from her.store.archive import load_state, save_state


def test_a_class_is_passed_as_it_is_and_passed_again_to_resume():
    class Local(her.Plugin):
        def __init__(self, step=1):
            self.step, self.total = step, 0

        def end_cycle(self, controls):
            self.total += self.step
            return {"total": self.total}

    folder = her.train(tiny(plugins=[Local], plugin_kwargs={"Local": {"step": 2}}, n_epochs=1))
    with pytest.raises(her.InputError, match="pass it again"):
        her.resume(folder, allow_import=True, n_epochs=2)
    her.resume(folder, allow_import=True, plugins=[Local], n_epochs=2)
    assert list(her.load_runs(folder)["total"]) == [4, 10]


def test_plugins_come_from_a_config_file_and_a_resume_needs_consent(cli, refusal):
    Path("a.toml").write_text(
        'plugins = ["toy_plugins:OwnActor"]\nplugin_kwargs.OwnActor.width = 3\n'
        "n_epochs = 1\nn_cycles = 1\nn_batches = 1\nn_test_rollouts = 1\nrun_dir = 'run'"
    )
    assert cli("train", "--config", "a.toml")[0] == 0
    assert her.load_policy("run", allow_import=True).actor.head.in_features == 3
    assert "--plugins toy_plugins:OwnActor" in refusal("train", "--resume", "run")


def test_settings_are_derived_once_and_shown(capsys):
    config = tiny(plugins=[Curious], gamma=0.5, run_dir="run", resume_if_exists=True, n_epochs=1)
    her.train(config)
    assert "gamma 0.25 (not 0.5)" in capsys.readouterr().out
    her.train(her.Config(**{**vars(config), "n_epochs": 2}))
    assert list(her.load_runs("run")["gamma"]) == [0.25, 0.25]


def test_a_wrapper_for_training_leaves_the_test_task_as_it_is():
    still = {"env_name": "toy_tasks:Stuck-v0", "n_epochs": 1}
    plain, eased = (log_of(her.train(tiny(plugins=one, **still)))[0] for one in ([], [Curriculum]))
    assert float(eased["train_success_rate"]) > 0.8 > 0.4 > float(plain["train_success_rate"])
    assert eased["final_distance"] == plain["final_distance"]
    assert float(eased["final_distance"]) > 0.5


def test_a_chosen_goal_is_pursued_and_replayed_while_the_tasks_own_judges_success():
    seen = []

    class Homebound(her.Plugin):
        def choose_goal(self, state, rng):
            return np.zeros(2)

        def steer(self, rng):
            return lambda t, state, action: seen.append(state[4:]) or 4 * (state[4:] - state[:2])

    settings = {"noise_eps": 0, "random_eps": 0, "replay_k": 0}
    trainer = collected(tiny(plugins=[Homebound], **settings), cycles=0)
    counts = trainer.collect()
    batch = trainer.sample(200)
    assert not np.any(seen)
    assert not batch.states[:, 4:].any()
    np.testing.assert_array_equal(batch.rewards, near(batch.next_states[:, 2:4], 0) - 1.0)
    assert (batch.rewards == 0).mean() > 0.5
    assert counts.successes == 0


@pytest.mark.parametrize(("discount", "highest"), [(0.9, 20), (0, 2)])
def test_reshaped_rewards_reach_the_bounds_of_the_targets(discount, highest):
    class Bonus(her.Plugin):
        def reshape(self, step):
            step.rewards = step.rewards + 2
            step.discounts[:] = discount

    trainer = collected(tiny(plugins=[Bonus], gamma=0.9))
    assert first_batches(trainer)[0].return_bounds == pytest.approx((-10, highest), rel=1e-5)
    assert 0 < trainer.sample_metrics()["goal_unreached_rate"] < 1


def test_the_networks_know_which_inputs_are_goal():
    found = []

    class Spy(her.Plugin):
        def networks(self, shapes):
            found.append(shapes)

    collected(tiny(plugins=[Spy], goal_offset=True, env_name="toy_tasks:HidesPosition-v0"), 0)
    assert (found[-1].state, found[-1].goal) == ([0, 1, 2, 3], [4, 5, 6, 7])


def test_a_further_network_learns_a_frozen_one_stays_and_a_schedule_reaches_the_workers():
    trainer = collected(tiny(plugins=[Curious], num_workers=2), cycles=0)
    learner = trainer.learner
    before = copy.deepcopy(learner.model.trained.state_dict())
    for _ in range(2):
        trainer.run_cycle()
    changed = {
        x for x, one in learner.model.trained.state_dict().items() if (one != before[x]).any()
    }
    assert {name.partition(".")[0] for name in changed} == {"actor", "critic", "student"}
    assert trainer.metrics()["bonus"] == 0.125
    assert learner.optimizer.rates["actor"] == pytest.approx(0.00081)
    assert trainer.noise.random_eps == pytest.approx(0.3 * 0.81)
    assert (learner.state_dict()["optimizer"]["moments"][0, :96] == 0).sum() >= 6


def test_weights_that_are_changed_between_cycles_are_those_that_act_and_go_on_learning():
    class Zeroing(her.Plugin):
        def end_cycle(self, controls):
            for weight in controls.networks["actor"].parameters() if self.run.updates == 4 else ():
                weight.data = torch.zeros_like(weight)

    trainer = collected(tiny(plugins=[Zeroing]), cycles=0)
    for is_zero in (True, False):
        trainer.run_cycle()
        assert trainer.policy(some_observations(3)).any() != is_zero
    assert trainer.model.trained["actor"](torch.zeros(1, 6)).any()


def test_a_layer_that_is_frozen_between_cycles_gets_no_gradient():
    class Freezing(her.Plugin):
        def end_cycle(self, controls):
            controls.networks["actor"].body.layers[0].requires_grad_(False)

    trainer = collected(tiny(plugins=[Freezing]), cycles=0)
    for is_frozen in (False, True):
        trainer.run_cycle()
        assert bool(trainer.learner.gradient[:96].any()) != is_frozen


def test_a_plugin_that_only_looks_changes_nothing():
    class Looking(her.Plugin):
        def see_errors(self, steps, td_errors):
            self.error = float(np.abs(td_errors).mean())

        def end_cycle(self, controls):
            controls.sample(8)

    assert timeless_log(her.train(tiny(plugins=[Looking]))) == timeless_log(her.train(tiny()))


def test_each_worker_has_its_own_batch_and_its_own_copy_of_what_end_cycle_sets():
    table = her.load_runs(
        her.train(tiny(plugins=[Counting], num_workers=2, n_cycles=1, n_epochs=3))
    )
    assert list(table["rows"]) == [32] * 3
    assert list(table["listed"]) == list(table["added"]) == [60] * 3
    assert list(table["ever"]) == [30, 60, 90]
    assert list(table["scale"]) == [1, 2, 4]


def test_what_is_set_in_networks_reaches_the_workers_and_a_network_stays_the_live_one():
    class Keeping(her.Plugin):
        def networks(self, shapes):
            self.shapes, self.model = shapes, torch.nn.Linear(shapes.inputs, 1)
            return {"model": self.model}

        @her.loss(trains="model")
        def model_loss(self, networks, batch):
            return (self.model(batch.inputs) - 1).square().mean()

        def reshape(self, step):
            inputs = self.run.inputs(step.states)[:, : self.shapes.inputs]
            assert torch.equal(self.model(inputs), self.run.networks["model"](inputs))
            step.rewards += self.model(inputs).numpy()[:, 0]

    folder = her.train(tiny(plugins=[Keeping], num_workers=2, n_epochs=1))
    her.resume(folder, allow_import=True, plugins=[Keeping], n_epochs=2)
    assert timeless_log(folder) == timeless_log(her.train(tiny(plugins=[Keeping], num_workers=2)))


def test_helpers_may_have_any_name_that_is_no_misspelt_hook():
    class Helped(her.Plugin):
        def stored(self):
            return self.worker.buffer.end

        def columns(self):
            return {"kept": self.stored()}

    assert float(log_of(her.train(tiny(plugins=[Helped], n_epochs=1)))[0]["kept"]) > 0


def test_state_keeps_its_types_through_a_checkpoint():
    state = {
        "nest": {1: (2.5, None), (0, "a"): [{3}, np.float32(1)], "array": np.zeros(())},
        "queue": collections.deque([1, 2], maxlen=2),
        "counts": collections.defaultdict(list, a=[1]),
        "tensor": torch.arange(100.0),
    }
    save_state(Path("state.npz"), encode(state))
    assert repr(decode(load_state(Path("state.npz")))) == repr(state)


@pytest.mark.slow
def test_an_actor_of_ones_own_is_stored_loaded_with_consent_and_exported(cli, refusal, monkeypatch):
    trainer = collected(config := tiny(plugins=[OwnActor], n_epochs=1, n_cycles=1), cycles=0)
    trainer.run_cycle()
    folder, seen = her.train(config), some_observations(5)
    expected = trainer.policy(seen)
    np.testing.assert_array_equal(her.load_policy(folder, plugins=[OwnActor])(seen), expected)

    monkeypatch.delitem(sys.modules, "toy_plugins")
    assert "--allow-import" in refusal("eval", folder, "--env-name", "toy_tasks:Point-v0")
    assert "toy_plugins" not in sys.modules
    assert json.loads(cli("eval", folder, "--allow-import", "--json")[1])["episodes"] == 100
    assert cli("export", folder, "-o", "own.onnx", "--allow-import")[0] == 0
    feed = {entry: values.astype(np.float32) for entry, values in seen.items()}
    (actions,) = onnxruntime.InferenceSession("own.onnx").run(None, feed)
    np.testing.assert_allclose(actions, expected, atol=1e-5)

    exec(python_example("files.md"), page := {})
    with pytest.raises(ValueError, match="Export it to ONNX"):
        page["act"](folder / "policy.safetensors", {key: one[0] for key, one in seen.items()})
