"""The networks see every pixel of any image, as the user has declared it."""

import numpy as np
import onnxruntime
import pytest
import torch
from support import collected, first_batches, log_of, tiny, tiny_flags

import her
from her.agent.encoder import Encoder

MAP = "meeting_tasks:Map-v0"


@pytest.mark.parametrize("size", [(16, 16), (17, 19), (50, 63), (5, 3)])
def test_every_pixel_reaches_the_features(size):
    torch.manual_seed(0)
    images = torch.rand(8, 1, *size, requires_grad=True)
    Encoder(1, *size)(images).square().sum().backward()
    assert images.grad.abs().sum(dim=0).all()


def test_pixels_are_scaled_by_the_statistics_of_all_stored_steps():
    trainers = [collected(tiny(env_name=MAP, env_kwargs={"ink": ink})) for ink in (1, 255)]
    encoder = trainers[0].replica.policy.encoder
    assert float(encoder.mean) == pytest.approx(1 / 289 / 255)
    assert float(encoder.gain) == pytest.approx(255 * 289 / 288**0.5)
    held = []
    seen = [her.make_env(MAP, ink=ink).reset(seed=0)[0] for ink in (1, 255)]
    features = [
        x.replica.policy.tensor_of(x.task.layout.state_of(one, held)[None])[:, -64:]
        for x, one in zip(trainers, seen, strict=True)
    ]
    torch.testing.assert_close(*features, atol=1e-4, rtol=0)


@pytest.mark.parametrize(("shift", "is_shifted"), [("auto", False), (0.1, True)])
def test_a_tasks_own_images_are_shifted_only_on_request(shift, is_shifted):
    (batch,) = first_batches(collected(tiny(env_name=MAP, image_shift=shift)))
    is_whole = batch.images[:, 0, -6:, -6:].sum(dim=(1, 2)) == 1
    assert bool(is_whole.all()) != is_shifted


@pytest.mark.usefixtures("opengl")
def test_the_images_of_hers_own_camera_are_shifted():
    camera = {"env_name": "FetchReach-v4", "env_wrappers": ["her:CameraWrapper"]}
    camera |= {"env_kwargs": {"max_episode_steps": 2}, "episodes_per_worker": 1}
    (batch,) = first_batches(collected(tiny(**camera)))
    assert len(batch.images.unique(dim=0)) > 10  # of two stored frames


@pytest.mark.parametrize(
    ("options", "word", "planes"),
    [
        ({"shape": [16, 16, 20]}, "HWC", (20, 16, 16)),
        ({"shape": [32, 16, 16]}, "CHW", (32, 16, 16)),
        ({"shape": [17, 18], "dtype": "float32", "ink": 0.001}, "hw", (1, 17, 18)),
        ({"shape": [17, 18], "dtype": "float32"}, "none", None),
    ],
)
def test_an_ambiguous_array_is_asked_about_and_then_read_as_declared(
    refusal, options, word, planes
):
    assert "--image-axes" in refusal("train", *tiny_flags(env_name=MAP, env_kwargs=options))
    for how in ({"env_kwargs": options | {"axes": word}}, {"image_axes": {"map": word}}):
        (batch,) = first_batches(collected(tiny(**{"env_name": MAP, "env_kwargs": options} | how)))
        assert planes == (None if batch.images is None else batch.images.shape[1:])


@pytest.mark.parametrize(
    ("words", "message"),
    [({"mpa": "HW"}, "Did you mean map?"), ({"map": "WH"}, "takes HWC"), ({"map": "HWC"}, "(17,")],
)
def test_a_wrong_declaration_is_refused(refusal, words, message):
    assert message in refusal("train", *tiny_flags(env_name=MAP, image_axes=words))


def test_an_image_of_floats_is_stored_resumed_recorded_exported_and_started_from(cli):
    options = {"shape": [2, 17, 18], "dtype": "float32", "ink": 0.001}
    settings = {"env_name": MAP, "env_kwargs": options, "image_axes": {"map": "CHW"}}
    (batch,) = first_batches(collected(tiny(**settings)))
    assert float(batch.images.max()) == pytest.approx(255 * 0.001 / 2)
    folder = her.resume(her.train(tiny(**settings, n_epochs=1)), allow_import=True, n_epochs=2)
    unbroken = her.train(tiny(**settings))
    assert log_of(folder)[1]["replica_hash"] == log_of(unbroken)[1]["replica_hash"]

    seen = her.make_env(MAP, **options).reset(seed=0)[0]
    action = her.load_policy(folder)(seen)
    assert abs(action - her.load_policy(folder)(seen | {"map": 0 * seen["map"]})).max() > 1e-4
    assert cli("export", folder, "-o", "p.onnx")[0] == 0
    given = {key: one[None].astype("f4") for key, one in seen.items()}
    (exported,) = onnxruntime.InferenceSession("p.onnx").run(None, given)[0]
    np.testing.assert_allclose(exported, action, atol=1e-4)
    assert cli("eval", folder, "--allow-import", "--episodes", 2, "--record", "own.npz")[0] == 0
    collected(
        tiny(env_name=MAP, env_kwargs=options, demos="own.npz", batch_size=64, init_from=folder)
    )
