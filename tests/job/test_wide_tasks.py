"""Images, discrete actions, batches and logged data work with all that a flat task works with."""

import contextlib
import json
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from made_up import write_demos
from support import MPICH, ROOT, log_of, timeless_log, tiny, tiny_flags

import her
from her.envs.building.make import is_batch
from her.envs.building.nests import row_of

SEEN, BATCH = "wide_tasks:Seen-v0", {"env_name": "wide_tasks:synced"}
ASYMMETRIC = {
    "actor_keys": ("grey", "desired_goal"),
    "critic_keys": ("observation", "desired_goal"),
}
CASES = {
    "cameras": {"env_name": SEEN, "env_kwargs": {"views": ["stack", "small", "first"]}},
    "asymmetric": {"env_name": SEEN, **ASYMMETRIC, "state_prediction": 1, "algorithm": "sac"},
    "blind actor": {"env_name": SEEN, "actor_keys": ("observation", "desired_goal")},
    "own encoder": {
        "env_name": SEEN,
        "plugins": ["wide_tasks:Pooled", "wide_tasks:Reconstructing"],
    },
    "goal image": {"env_name": "wide_tasks:Pictured-v0", "n_step": 2},
    "goal image, curious": {
        "env_name": "wide_tasks:Pictured-v0",
        "plugins": ["toy_plugins:Curious"],
    },
    "discrete": {"env_name": "wide_tasks:Stepped-v0", "layer_norm": True},
    "binary": {"env_name": "wide_tasks:Stepped-v0", "env_kwargs": {"kind": "binary"}}
    | {"plugins": [f"{ROOT}/experiments/ideas/td_priority:TdPriority"]},
    "batch": {
        "env_name": "wide_tasks:synced",
        "num_envs": 4,
        "plugins": ["wide_tasks:SlowsTraining"],
    },
    "batch of images, discrete": {"env_name": "wide_tasks:synced_images"},
    "plain batch": {"num_envs": 6},
    "dataset": {"dataset": "demos.npz"},
}
SHORT = {"num_workers": 3, "n_cycles": 2, "n_batches": 3, "n_test_rollouts": 6, "buffer_size": 100}


@pytest.fixture(scope="module")
def first_epochs(tmp_path_factory):
    with contextlib.chdir(tmp_path_factory.mktemp("ranks")):
        write_demos()
        runs = [{**one, **SHORT, "exact": True, "n_epochs": 1} for one in CASES.values()]
        return dict(zip(CASES, MPICH.train_each(2, runs), strict=True))


@pytest.mark.parametrize("name", CASES)
def test_two_ranks_and_a_resume_give_the_run_of_one_process(first_epochs, name):
    write_demos()
    resumed = her.resume(first_epochs[name], allow_import=True, n_epochs=2)
    assert timeless_log(resumed) == timeless_log(
        her.train(tiny(**CASES[name], **SHORT, exact=True))
    )


@pytest.mark.parametrize("name", CASES)
@pytest.mark.slow
def test_a_tuned_run_is_evaluated_recorded_loaded_exported_and_started_from(cli, name):
    write_demos()
    settings = {"env_name": "toy_tasks:Point-v0", **CASES[name], "n_epochs": 1, "n_cycles": 1}
    settings |= {"n_batches": 2, "hidden_sizes": (8,), "n_test_rollouts": 2}
    folder = her.train(her.Config.from_preset("tuned", **settings))
    flags = "--allow-import", "--episodes", 3, "--record", "own.npz", "--csv", "own.csv"
    assert cli("eval", folder, *flags)[0] == cli("export", folder, "-o", "p.onnx", flags[0])[0] == 0

    policy = her.load_policy(folder, allow_import=True)
    env = her.make_env(policy.env_name, **policy.env_kwargs)
    seen = env.reset(seed=0)[0]
    seen, space = (
        (row_of(seen, 0), env.single_action_space) if is_batch(env) else (seen, env.action_space)
    )
    action = policy(seen)
    assert space.contains(action)
    assert np.isfinite(her.load_critic(folder, allow_import=True)(seen, action))
    graph = onnxruntime.InferenceSession("p.onnx")
    given = {
        x.name: seen[x.name].astype("u1" if "uint8" in x.type else "f4") for x in graph.get_inputs()
    }
    (exported,) = graph.run(None, {key: one[None] for key, one in given.items()})[0]
    np.testing.assert_allclose(exported, action, atol=1e-4)
    np.testing.assert_allclose(policy(given), action, atol=1e-4)

    for source in (folder, folder / "policy.safetensors"):
        frozen = {
            "lr_actor": 1e-20,
            "lr_critic": 1e-20,
            "init_from": source,
            "average_policy": False,
        }
        data = {"dataset": "own.npz"} if source == folder else {"demos": "own.npz"}
        again = her.train(her.Config.from_preset("tuned", **settings | frozen | data))
        assert her.load_policy(again, allow_import=True).reads.keys() == policy.reads.keys()


@pytest.mark.parametrize("name", ["asymmetric", "own encoder", "discrete", "dataset"])
def test_the_replayed_gradient_is_that_of_plain_autograd(name, capsys, monkeypatch):
    # Those routines have other last bits, and tests of their own.
    monkeypatch.setattr("her.agent.speed.tape.faster_product", lambda call: None)
    write_demos()
    replayed, plain = (log_of(her.train(tiny(**CASES[name], eager=one))) for one in (False, True))
    assert replayed[-1]["replica_hash"] == plain[-1]["replica_hash"]
    assert "plain autograd" not in capsys.readouterr().err


@pytest.mark.parametrize("name", ["Pictured-v0", "SeenAndStepped-v0", "synced"])
def test_the_thorough_check_passes_each_kind(cli, name):
    status, out, _ = cli("check", "--env-name", f"wide_tasks:{name}")
    assert (status, "It gives the reward of compute_reward" in out) == (0, True)


@pytest.mark.process
def test_a_study_takes_every_kind(cli):
    write_demos()
    tasks = {name: CASES[name] for name in ("asymmetric", "batch of images, discrete", "dataset")}
    lines = ["seeds = [1]", "budget = { updates = 4 }", "[base]", 'env_name = "toy_tasks:Point-v0"']
    lines += ["total_updates = 4", "n_batches = 2", "n_cycles = 1", "n_test_rollouts = 2"]
    for name, settings in tasks.items():
        lines += [f'[tasks."{name}"]', *(f"{x} = {json.dumps(one)}" for x, one in settings.items())]
    Path("kinds.toml").write_text("\n".join(lines))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", f"{ROOT}/tests")
        assert [cli("study", "kinds.toml")[0] for _ in range(2)] == [0, 0]
    assert list(her.load_runs("runs/kinds")["updates"]) == [2, 4] * 3


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"env_name": "wide_tasks:Stepped-v0", "algorithm": "ddpg"}, "has discrete actions"),
        ({"algorithm": "dqn"}, "has continuous actions"),
        ({"env_name": "wide_tasks:Stepped-v0", "critic_keys": ("observation",)}, "DQN has one"),
        ({"env_name": SEEN, "actor_keys": ("gray",)}, "Did you mean grey?"),
        (
            {**CASES["cameras"], "actor_keys": ("small", "desired_goal")},
            "the same images, or give one of them none",
        ),
        ({"env_name": SEEN, "actor_keys": ("grey",)}, "sees no part of desired_goal"),
        ({"state_prediction": 1}, "needs images"),
        ({"env_name": "wide_tasks:Pictured-v0", "goal_tolerance": 1}, "has no tolerance"),
        ({"env_name": "wide_tasks:Pictured-v0", "near_miss": 0.5}, "Set --near-miss"),
        ({"env_name": "wide_tasks:Pictured-v0", "reward_radius": 1}, "needs a distance"),
        (
            {"env_name": "FetchReach-v4", "mirror": True, "actor_keys": ("desired_goal",)},
            "whole state",
        ),
        ({"env_name": "wide_tasks:synced", "patience": 3}, "runs in lock-step"),
        ({"env_name": "wide_tasks:synced", "plugins": "toy_plugins:Impatient"}, "in lock-step"),
        (
            {"env_name": "wide_tasks:synced", "env_kwargs": {"num_envs": 2}, "num_envs": 3},
            "gives 2",
        ),
        ({"env_name": "wide_tasks:Counting", "env_kwargs": {"mode": None}}, "autoreset_mode"),
        (
            {
                "env_name": "wide_tasks:Counting",
                "env_kwargs": {"mode": "SameStep", "finals": False},
            },
            "no info['final_obs']",
        ),
        (
            {"env_name": "wide_tasks:synced", "env_wrappers": ("gymnasium.wrappers:ClipAction",)},
            "failed with a VectorEnv",
        ),
        ({"env_name": "wide_tasks:synced_in_centimetres"}, "changes the goals"),
        ({**BATCH, "env_wrappers": ("wide_tasks:in_centimetres",)}, "changes the goals"),
        ({**BATCH, "env_wrappers": ("wide_tasks:tenfold_rewards",)}, "rescales the rewards"),
        ({"dataset": "demos.npz", "num_workers": 4}, "Lower --num-workers"),
        ({"dataset": "demos.npz", "env_name": "none"}, "--goal-tolerance"),
        ({"dataset": "demos.npz", "env_name": "wide_tasks:Seen-v0"}, "lacks 'image:grey'"),
        ({"dataset": "nowhere.npz"}, "nowhere.npz"),
    ],
)
def test_what_cannot_work_is_refused_before_any_file(refusal, changes, message):
    write_demos()
    assert message in refusal("train", *tiny_flags(**changes))
    assert not Path("runs").exists()
