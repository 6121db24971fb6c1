"""Policies from the PyTorch MPI implementation, and to ONNX."""

import os
import zipfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from support import ROOT, some_observations, tiny

import her

POINT, BOUNDS = "toy_tasks:Point-v0", {"low": -2, "high": 2}


def write_model(numpy_1=False, spoil=list):
    torch.manual_seed(0)
    sizes = {"fc1": (4, 8), "fc2": (8, 8), "fc3": (8, 8), "action_out": (8, 2)}
    layers = torch.nn.ModuleDict({name: torch.nn.Linear(*size) for name, size in sizes.items()})
    statistics = np.random.default_rng(0).uniform(0.1, 0.3, (4, 2)).astype(np.float32)
    content = spoil([*statistics, layers.state_dict()])
    torch.save(content, "model.pt", _use_new_zipfile_serialization=not numpy_1)
    if numpy_1:
        saved = Path("model.pt").read_bytes()
        assert b"numpy._core." in saved
        Path("model.pt").write_bytes(saved.replace(b"numpy._core.", b"numpy.core."))
    return statistics, layers


@pytest.mark.parametrize("numpy_1", [False, True])
def test_a_model_pt_acts_as_it_did_at_home(cli, numpy_1):
    (statistics, layers), given = write_model(numpy_1), some_observations(20)
    raw = np.hstack([given["observation"], given["desired_goal"]])
    x = (
        torch.tensor((raw - statistics[::2].ravel()) / statistics[1::2].ravel())
        .clamp(-5, 5)
        .float()
    )
    for name in ("fc1", "fc2", "fc3"):
        x = layers[name](x).relu()
    expected = 2 * layers["action_out"](x).tanh().detach()
    np.testing.assert_allclose(
        her.load_policy("model.pt", POINT, BOUNDS)(given), expected, atol=1e-6
    )
    assert cli("eval", "model.pt", "--env-name", POINT, "--episodes", 1)[0] == 0


def test_a_model_pt_cannot_run_code(refusal):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, ("made",)

    write_model(spoil=lambda content: [MakesAFolder(), *content[1:]])
    assert "It was not run" in refusal("eval", "model.pt", "--env-name", POINT)
    assert not Path("made").exists()


def test_a_model_pt_needs_its_own_task_and_all_its_parts(refusal):
    write_model()
    assert "Give --env-name" in refusal("eval", "model.pt")
    assert "has (10, 3, 4)" in refusal("eval", "model.pt", "--env-name", "FetchReach-v4")
    for spoil in (lambda content: content[4], lambda content: [1, 1, 1, 1, content[4]]):
        write_model(spoil=spoil)
        assert "four statistics" in refusal("eval", "model.pt", "--env-name", POINT)


def test_a_model_of_stable_baselines3_is_named_as_such(refusal):
    with zipfile.ZipFile("model.zip", "w") as archive:
        for name in ("data", "policy.pth", "_stable_baselines3_version"):
            archive.writestr(name, "")
    assert "is a model of Stable-Baselines3" in refusal("eval", "model.zip")


@pytest.mark.filterwarnings("ignore:.*the task may differ")
@pytest.mark.parametrize("source", ["shipped", "sac"])
@pytest.mark.slow
def test_an_exported_policy_gives_the_same_actions_under_onnxruntime(cli, source):
    path, sizes = ROOT / "experiments/policies/FetchPickAndPlace-v4.safetensors", (25, 3)
    if source == "sac":
        path, sizes = her.train(tiny(algorithm="sac", env_kwargs={"low": 10, "high": 14})), (2, 2)
    assert cli("export", path, "-o", "policy.onnx")[0] == 0
    onnx.checker.check_model("policy.onnx", full_check=True)
    scales = np.logspace(-2, 3, 40)[:, None]  # from within both clips to beyond them
    given = {key: (scales * x).astype("f4") for key, x in some_observations(40, *sizes).items()}
    (actions,) = onnxruntime.InferenceSession("policy.onnx").run(["action"], given)
    np.testing.assert_allclose(actions, her.load_policy(path)(given), atol=1e-4)
