"""With no line of MPI, a plugin has equal replicas, the same bits on any ranks, an exact resume."""

import contextlib

import pytest
from made_up import write_demos
from support import MPICH, ROOT, log_of, timeless_log, tiny

import her

IDEAS = "energy:EnergyPriority td_priority:TdPriority bilinear:Bilinear mega:Mega tqc:Tqc"
CASES = {
    **{
        idea: {"plugins": [f"{ROOT}/experiments/ideas/{idea}"]}
        for idea in [
            *IDEAS.split(),
            "imitation:HindsightImitation",
            "metric_residual:MetricResidual",
        ]
    },
    **{
        name: {"plugins": [f"toy_plugins:{name}"]}
        for name in ("Curious", "Curriculum", "OwnActor", "Recurrent", "Counting")
    },
    "revive": {"plugins": [f"{ROOT}/experiments/ideas/revive:Revive"]}
    | {"plugin_kwargs": {"Revive": {"every": 1, "rows": 1}}},
    **{
        idea: {"algorithm": f"{ROOT}/experiments/ideas/{idea}"}
        for idea in ("droq:DroQ", "crossq:CrossQ", "contrastive:Contrastive")
    },
    **{
        idea: {"algorithm": f"{ROOT}/experiments/ideas/{idea}", "n_step": 3}
        for idea in ("chunks:Chunks", "two_levels:TwoLevels")
    },
    "history": {"history": 3, "n_step": 2},
    "memory": {"memory": "gru", "history": 5},
    "attention": {"plugins": ["remembering:Attending"], "history": 4},
    "layers": {"algorithm": "toy_plugins:Layered", "average_policy": True},
    "tqc": {"algorithm": "tqc"},
    "sac": {"algorithm": "sac"},
    "td3 with demos": {"algorithm": "td3", "demos": "demos.npz", "demo_batch_size": 8},
    "moving": {"moving_share": 0.5, "move_bonus": 0.5, "n_step": 2, "replay_strategy": "random"},
    "tuned": {"wanted_share": 0.5, "desired_share": 0.3, "near_miss": 0.7, "patience": 2}
    | {"goal_noise": 1.0, "nudge": 0.8}
    | {"steps_per_cycle": 100, "gamma": "auto"},
    "cut at the goal": {"cut_at_goal": 1, "n_step": 3},
    "annealed": {"anneal_after": 50, "actor_interval": 2, "metric_features": 4}
    | {"saturation_penalty": 0.1, "noise_correlation": 0.8},
}
SHORT = {"num_workers": 3, "n_cycles": 2, "n_batches": 3, "n_test_rollouts": 6}


@pytest.fixture(scope="module")
def first_epochs(tmp_path_factory):
    """On 2 ranks, whose job fails if its replicas differ: each case exact, and not."""
    with contextlib.chdir(tmp_path_factory.mktemp("ranks")):
        write_demos()
        keys = [(name, exact) for name in CASES for exact in (True, False)]
        runs = [{**CASES[name], **SHORT, "exact": exact, "n_epochs": 1} for name, exact in keys]
        return dict(zip(keys, MPICH.train_each(2, runs), strict=True))


@pytest.mark.parametrize("name", CASES)
def test_two_ranks_and_a_resume_give_the_run_of_one_process(first_epochs, name):
    write_demos()
    resumed = her.resume(first_epochs[name, True], allow_import=True, n_epochs=2)
    assert timeless_log(resumed) == timeless_log(
        her.train(tiny(**CASES[name], **SHORT, exact=True))
    )
    assert len(log_of(first_epochs[name, False])) == 1


@pytest.mark.parametrize("name", ["contrastive:Contrastive", "crossq:CrossQ", "Counting"])
def test_without_exact_the_ranks_change_only_the_rounding(first_epochs, name):
    alone = her.train(tiny(**CASES[name], **SHORT, n_epochs=1))
    found, expected = (log_of(run)[0] for run in (alone, first_epochs[name, False]))
    for column in ("critic_loss", "critic_grad_norm"):
        assert float(found[column]) == pytest.approx(float(expected[column]), rel=1e-3)


def test_each_case_changes_what_is_learnt(first_epochs):
    plain = her.train(tiny(**SHORT, exact=True, n_epochs=1))
    runs = [plain, *(first_epochs[name, True] for name in CASES)]
    assert len({log_of(run)[0]["replica_hash"] for run in runs}) == len(runs)
