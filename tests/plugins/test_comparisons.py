"""What the user did not change stays as it is, and what has changed is said."""

import numpy as np
import pytest
import torch
from support import collected, first_batches, log_of, tiny, tiny_flags, trainer_for

import her

SMALL = {"n_epochs": 1, "n_cycles": 2, "n_batches": 4, "n_test_rollouts": 0, "hidden_sizes": (8, 8)}
PUSH = {"env_name": "FetchPush-v4", **SMALL}


class Future(her.Plugin):
    def relabel(self, steps, rng):
        return steps.achieved_at(rng.integers(steps.t + 1, steps.length + 1))


class Bare(her.DDPG):
    takes_additions = False


class OwnCritic(her.DDPG):
    def critic(self, shapes):
        return Bilinear(shapes.inputs, shapes.actions, 1)


class Bilinear(torch.nn.Bilinear):
    def forward(self, inputs, actions):
        return super().forward(inputs, actions)[:, 0]


@pytest.mark.parametrize("parent", [her.DDPG, her.TD3, her.SAC, her.TQC, her.IQL, her.DQN])
def test_an_empty_subclass_equals_its_parent_to_the_bit(parent):
    task = {"env_name": "wide_tasks:Stepped-v0" if parent is her.DQN else "toy_tasks:Point-v0"}
    settings = PUSH if parent is her.DDPG else task | SMALL
    stock, own = (
        log_of(her.train(her.Config.from_preset("tuned", **settings, algorithm=one)))[0]
        for one in (parent.__name__.lower(), type("Same", (parent,), {"__doc__": "No change."}))
    )
    assert own["replica_hash"] == stock["replica_hash"]


def test_the_summary_says_what_an_algorithm_and_a_plugin_change(capsys):
    her.train(her.Config.from_preset("tuned", **PUSH, algorithm=Bare, plugins=[Future]))
    (line,) = (one for one in capsys.readouterr().out.splitlines() if one.startswith("changed"))
    assert "by Bare: relative_action_l2 0.1 (not 0.0), metric_features 0 (not 16)" in line
    assert line.endswith("by Future: desired_share 0.0 (not 0.3)")


def test_a_derived_setting_leaves_the_users_critic_in_place_and_says_so(capsys):
    folder = her.train(her.Config.from_preset("tuned", **PUSH, algorithm=OwnCritic))
    assert "has no effect, since OwnCritic builds its own critic" in capsys.readouterr().err
    assert isinstance(her.load_critic(folder, plugins=[OwnCritic])._network, Bilinear)


def test_a_derived_loss_leaves_the_users_loss_of_that_name_in_place():
    class Predicting(her.DDPG):
        @her.loss(trains=())
        def prediction_loss(self, networks, batch):
            return batch.rewards.new_tensor(7.0)

    keys = {"actor_keys": ("grey", "desired_goal"), "algorithm": Predicting}
    config = her.Config.from_preset("tuned", env_name="wide_tasks:Seen-v0", **keys, **SMALL)
    assert log_of(her.train(config))[0]["prediction_loss"] == "7.0"


@pytest.mark.parametrize(
    ("settings", "flag"),
    [
        ({"env_name": "wide_tasks:Stepped-v0", "noise_eps": 0.5}, "--noise-eps"),
        ({"env_name": "wide_tasks:Stepped-v0", "lr_critic": 0.5}, "--lr-critic"),
        ({"algorithm": "toy_plugins:SameDdpg", "policy_delay": 3}, "--policy-delay"),
        ({"image_shift": 0.1}, "--image-shift"),
    ],
)
def test_a_setting_that_the_task_or_the_algorithm_leaves_idle_is_named(cli, settings, flag):
    status, _, err = cli("train", *tiny_flags(**settings, n_epochs=1, batch_size=64))
    assert (status, err.count("has no effect"), f"{flag} has no effect" in err) == (0, 1, True)


@pytest.mark.parametrize(("budget", "steps", "cycles"), [(500, 900, 10), (1000, 1800, 20)])
def test_a_large_batch_makes_the_updates_that_its_steps_are_owed(budget, steps, cycles):
    task = {"env_name": "wide_tasks:in_lock_step", "num_envs": 60, "buffer_size": 2000}
    log = log_of(her.train(tiny(**task, steps_per_cycle=50, total_steps=budget)))
    assert (int(log[-1]["env_steps"]), int(log[-1]["updates"])) == (steps, 4 * cycles)


class OneStep(her.Plugin):
    needs_one_step = True


class Negated(her.Plugin):
    def transform(self, transitions, rng):
        transitions.next_states *= -1


def test_a_loss_can_have_the_state_that_an_action_led_to():
    trainer = collected(tiny(plugins=[OneStep], n_step=3, env_name="wide_tasks:Seen-v0"))
    drawn, layout = trainer.sample(200), trainer.task.layout
    moved = (drawn.states[:, layout.achieved] + 0.25 * drawn.actions).clip(-1, 1)
    np.testing.assert_allclose(drawn.one_step_states[:, layout.achieved], moved, atol=1e-6)
    assert abs(drawn.next_states[:, layout.achieved] - moved).max() > 0.1
    np.testing.assert_array_equal(*(x[:, layout.desired] for x in drawn.all_states[::2]))

    single = collected(tiny(plugins=[OneStep], env_name="wide_tasks:Seen-v0"))
    batch = single.model.encoded(first_batches(single)[0])
    torch.testing.assert_close(batch.one_step_inputs, batch.next_inputs)


def test_a_transform_that_leaves_that_state_behind_is_refused():
    with pytest.raises(her.InputError, match=r"Negated\.transform changes next_states"):
        trainer_for(tiny(plugins=[OneStep, Negated]))
