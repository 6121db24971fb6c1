"""Each worked idea computes what it claims. tests/plugins/test_exactness.py has them on ranks."""

import ast
import re
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from made_up import BATCH, NETWORKS, Fakes, joined_batch
from support import ROOT, collected, first_batches, log_of, tiny, tiny_flags

import her
from her.base.imports import find

IDEAS = ROOT / "experiments/ideas"


def with_idea(name, cycles=1, options=None, **settings):
    """A trainer, and its first worker's instance of the idea."""
    kwargs = {name.partition(":")[2]: options or {}}
    trainer = collected(tiny(plugins=[f"{IDEAS}/{name}"], plugin_kwargs=kwargs, **settings), cycles)
    return trainer, trainer.plugins[-1]


@pytest.mark.parametrize("path", sorted(IDEAS.glob("*.py")), ids=lambda path: path.stem)
def test_an_idea_is_short_uses_public_names_and_runs_as_it_says(path, cli):
    text = path.read_text()
    assert len(text.splitlines()) <= 60
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            module = getattr(node, "module", None) or node.names[0].name
            assert module in ("her", "numpy", "torch", *sys.stdlib_module_names)
        if isinstance(node, ast.Attribute):
            assert node.attr == "_replace" or not re.fullmatch(r"_[a-z]\w*", node.attr)
            assert getattr(node.value, "id", "") != "her" or node.attr in her.__all__
    flag, reference = re.search(r"her train (\S+) (\S+)", text).groups()
    assert cli("train", *tiny_flags(n_epochs=1), flag, ROOT / reference)[0] == 0


def test_energy_is_the_clipped_gain_in_height_and_speed():
    plugin = find(f"{IDEAS}/energy:EnergyPriority")(seconds_per_step=0.5, least=0)
    plugin.run = Fakes(layout=Fakes(achieved=slice(0, 3)))
    # At rest; 1 cm up, at 0.02 m/s; a blow that is clipped; a stop, which gains nothing.
    states = np.array([[0, 0, 0], [0, 0, 0], [0, 0, 0.01], [5, 0, 0.01], [5, 0, 0.01]])
    episode = her.Episode(states, np.zeros((4, 1)), None, None, False)
    np.testing.assert_allclose(plugin.store(episode, None)["energy"], [0.0981 + 0.0002 + 0.5] * 4)


def test_episodes_are_replayed_in_proportion_to_their_energy():
    trainer, _ = with_idea("energy:EnergyPriority", options={"most_per_step": 1e9})
    (worker,) = trainer.workers
    first, second = worker.buffer.steps_since(0).read("energy")[[0, -1]]
    share = (worker.sample(20_000).steps.first_row == 0).mean()
    assert abs(share - 0.5) > 0.02
    assert share == pytest.approx(first / (first + second), abs=0.01)


def test_priorities_are_the_td_errors_and_weights_undo_them():
    settings = {"replay_k": 0, "n_batches": 60, "options": {"alpha": 0.5, "beta": 1}}
    trainer, _ = with_idea("td_priority:TdPriority", **settings)
    (worker,), networks = trainer.workers, trainer.model.networks
    trainer.batches(trainer.config.n_batches)  # with no update between them
    steps = worker.buffer.steps_since(0)
    stored, run = worker.replay(steps, np.random.default_rng(0)), trainer.run
    after = run.inputs(stored.next_states)
    ahead = networks.target.critic(after, networks.target.actor(after)).numpy()
    errors = (stored.rewards + stored.discounts * ahead).clip(-50, 0) - run.values(
        stored.states, stored.actions
    )
    np.testing.assert_allclose(steps.read("priority"), (np.abs(errors) + 0.001) ** 0.5, rtol=1e-4)

    steps.write("priority", np.where(steps.t == 0, 14.0, 1))
    drawn = worker.sample(20_000).steps
    assert (drawn.t == 0).mean() == pytest.approx(0.5, abs=0.01)
    assert np.average(drawn.t == 0, weights=drawn.weights) == pytest.approx(1 / 15, abs=0.005)
    assert first_batches(trainer)[0].weights.min() == pytest.approx(1 / 14)


def test_the_bilinear_critic_has_the_rank_asked_for_between_actions_and_goals():
    trainer, _ = with_idea("bilinear:Bilinear", options={"rank": 2})
    goals, actions = np.random.default_rng(0).uniform(-1, 1, (2, 9, 2))
    states = np.hstack([np.zeros((9, 4)), goals])
    table = [trainer.run.values(states, np.tile(action, (9, 1))) for action in actions]
    assert np.linalg.matrix_rank(np.array(table), tol=1e-6) == 2


def test_only_hindsight_samples_are_imitated():
    plugin = find(f"{IDEAS}/imitation:HindsightImitation")(weight=3)
    batch = replace(BATCH, actions=torch.tensor([[1.0, 0], [-1, 0], [1, 1]]))
    assert plugin.imitation_loss(NETWORKS, batch) == pytest.approx(3 * (0.5 + 0 + 2.5) / 3)
    (worker,) = with_idea("imitation:HindsightImitation")[0].workers
    sample = worker.sample(500)
    own_goal = (sample.states[:, 4:] == sample.steps.desired_at(sample.steps.t)).all(axis=1)
    np.testing.assert_array_equal(sample.is_hindsight, ~own_goal)


@pytest.mark.parametrize(("worthless_above", "expected"), [(9, 3), (2, 1)])
def test_mega_pursues_the_rarest_achieved_goal_that_the_critic_does_not_rule_out(
    worthless_above, expected
):
    trainer, mega = with_idea("mega:Mega", cycles=0, options={"share": 1, "candidates": 300})
    for place, episodes in ((0, 8), (1, 3), (3, 1)):
        for _ in range(episodes):
            mega.worker.buffer.add(np.full((6, 6), place), np.zeros((5, 2)))
    trainer.run.values = lambda states: -1.0 * (states[:, 4] > worthless_above)
    assert mega.choose_goal(np.zeros(6), np.random.default_rng(0)).tolist() == [expected] * 2


def test_the_tqc_plugin_is_the_algorithm_with_no_action_penalty_and_no_layer_norm():
    options = {"quantiles": 4, "dropped": 1}
    plugin = {"plugins": [f"{IDEAS}/tqc.py:Tqc"], "plugin_kwargs": {"Tqc": options}}
    stock = {"algorithm": "tqc", "algorithm_kwargs": options, "action_l2": 0}
    runs = [her.train(tiny(**one, n_epochs=1)) for one in (plugin | {"layer_norm": True}, stock)]
    assert log_of(runs[0])[0]["replica_hash"] == log_of(runs[1])[0]["replica_hash"]


def test_the_metric_residual_critic_is_never_above_zero():
    trainer, _ = with_idea("metric_residual:MetricResidual")
    assert (trainer.run.values(trainer.sample(200).states) < 0).all()


def test_crossq_reads_no_target_network():
    learner = collected(tiny(algorithm=f"{IDEAS}/crossq:CrossQ")).learner
    learner.model.target_weights.fill_(torch.nan)
    batch = joined_batch([0])
    batch = replace(batch, inputs=torch.rand(8, 6), next_inputs=torch.rand(8, 6))
    losses = [learner.update([batch]) for _ in range(3)]
    assert [len(one) for one in losses] == [1, 1, 3]
    assert learner.model.trained["critic"].twins[0].body[0].num_batches_tracked == 3


def test_contrastive_rl_learns_the_same_whatever_the_rewards():
    class Scrambled(her.Plugin):
        def reshape(self, step):
            step.rewards[:] = step.actions[:, 0]

    settings = {"algorithm": f"{IDEAS}/contrastive:Contrastive", "n_epochs": 1}
    plain, scrambled = (log_of(her.train(tiny(**settings, plugins=x))) for x in ([], [Scrambled]))
    assert plain[0]["replica_hash"] == scrambled[0]["replica_hash"]


def test_a_dead_unit_fires_again_and_the_actions_stay_as_they_were():
    trainer, _ = with_idea("revive:Revive", options={"every": 1})
    learner = trainer.learner
    first = learner.model.trained["actor"].body.layers[0]
    with learner.model.editing():
        first.bias[:3] = -100
    states = trainer.sample(200).states
    before, live_weights = trainer.run.actions(states), first.weight[3:].clone()
    assert trainer.end_cycle()["revived_actor"] >= 3
    assert (first(trainer.run.inputs(states))[:, :3] > 0).any()
    assert torch.equal(first.weight[3:], live_weights)
    np.testing.assert_array_equal(trainer.run.actions(states), before)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["metric_residual:MetricResidual", "bilinear:Bilinear"])
def test_an_idea_with_a_critic_of_its_own_learns(name):
    settings = {"n_cycles": 50, "n_batches": 20, "batch_size": 64, "buffer_size": 2000}
    rates = {"lr_actor": 0.005, "lr_critic": 0.005, "polyak": 0.5, "gamma": 0.8, "action_l2": 0.1}
    config = tiny(plugins=[f"{IDEAS}/{name}"], **settings, **rates)
    assert float(log_of(her.train(replace(config, n_test_rollouts=20)))[-1]["success_rate"]) >= 0.8
