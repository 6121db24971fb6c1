"""The columns of the log that explain a result."""

import sys

import numpy as np
import pytest
import torch
from made_up import joined_batch, learner_for
from support import ROOT, log_of, run, tiny

import her
from her.agent.optimizer import FlatOptimizer
from her.store.policy_file import policy_bytes


@pytest.mark.parametrize("optimizer", ["adam", "sgd"])
def test_norms_are_those_of_the_gradient_and_of_the_change_in_the_weights(optimizer):
    learner = learner_for(tiny(optimizer=optimizer, lr_actor=0.1))
    for worker in range(3):
        before = learner.model.weights.clone()
        learner.update([joined_batch([worker])])
    n_actor, found = (
        sum(map(torch.numel, learner.model.trained["actor"].parameters())),
        learner.columns(),
    )
    for network, part in (("actor", slice(n_actor)), ("critic", slice(n_actor, None))):
        step = (learner.model.weights - before)[part].norm().item()
        assert found[f"{network}_step_size"] == pytest.approx(step, rel=1e-3)
        assert found[f"{network}_grad_norm"] == pytest.approx(learner.gradient[part].norm().item())


def test_epsilon_dominates_where_the_gradient_is_smaller_than_it():
    gradient = torch.tensor([0, -0.009, 0.011, 5])
    optimizer = FlatOptimizer(torch.zeros(4), gradient, {"all": 4}, {"all": 1.0}, adam_eps=0.01)
    optimizer.step()
    assert optimizer.last_step("all").eps_share == 0.5


def test_a_goal_that_never_moves_is_unreached_only_where_it_is_not_relabelled():
    settings = {"env_name": "toy_tasks:Stuck-v0", "num_workers": 2, "batch_size": 500}
    table = her.load_runs(her.train(tiny(**settings, replay_k=3)))
    np.testing.assert_allclose(table["goal_unreached_rate"], 0.25, atol=0.03)


def test_the_sum_has_n_times_the_gradient_of_the_mean_and_adam_takes_the_same_step():
    settings = {"num_workers": 4, "n_epochs": 1, "n_cycles": 1, "n_batches": 1}
    total, mean = (
        log_of(her.train(tiny(**settings, grad_reduce=one)))[0] for one in ("sum", "mean")
    )
    for column, factor in (("critic_grad_norm", 4), ("critic_step_size", 1)):
        assert float(total[column]) == pytest.approx(factor * float(mean[column]), rel=0.01)


def test_a_unit_is_dead_only_if_no_stored_state_makes_it_fire(finished_run):
    policy = her.load_policy(finished_run)
    first, second, _ = policy.actor.body.layers
    with torch.no_grad():
        first.weight.zero_()
        first.bias.copy_(torch.tensor([0.0] * 3 + [1.0] * 13))
        first.weight[0, 0] = 1  # fires for only some states, since the inputs are centred
        second.weight.zero_()
        second.bias.copy_(torch.tensor([-1.0] * 5 + [1.0] * 11))
    (finished_run / "policy.safetensors").write_bytes(policy_bytes(policy))
    done = run([sys.executable, ROOT / "experiments/sum_vs_mean/dead_units.py", finished_run])
    assert done.stdout == f"{finished_run}: 2, 5\n", done.stderr
