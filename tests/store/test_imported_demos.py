"""Demonstrations from OpenAI Baselines and from Minari, and the limit on their size."""

import io
import json
import os
import pickle
import shutil
import sys
import warnings
import zipfile
from collections import OrderedDict
from pathlib import Path

import numpy as np
import pytest
from support import check_task, log_of, tiny, tiny_flags, write_boastful_npz

import her
from her.store import demos

POINT, CLIFF = "toy_tasks:Point-v0", "toy_tasks:Cliff-v0"
LEARNS_FROM = {"demo_batch_size": 8, "n_epochs": 1}


def converted(path, name=POINT):
    return np.load(io.BytesIO(demos.read_demos(Path(path), check_task(name, {}))))


def play(env, seed, action, steps=15):
    seen, ended = [env.reset(seed=seed)[0]], False
    while not ended and len(seen) <= steps:
        observation, _, ended, _, _ = env.step(np.clip(action, -1, 1, dtype=np.float32))
        seen.append(observation)
    return seen


def write_baselines(lengths=(4, 4), kind=dict, **changes):
    """As Baselines' script does: lists of dicts, and lists of actions that were never clipped."""
    obs = [list(map(kind, play(her.make_env(POINT), n, [0.5, 3], n))) for n in lengths]
    acs = [[[np.float64(0.5), 3]] * length for length in lengths]
    info = [[{"is_success": np.float32(0)}] * length for length in lengths]
    arrays = {"obs": obs, "acs": acs, "info": info, **changes}
    dtype = object if len(set(lengths)) > 1 else None
    np.savez_compressed("data.npz", **{key: np.array(one, dtype) for key, one in arrays.items()})
    return obs


@pytest.mark.parametrize(("lengths", "kind"), [((4, 4), dict), ((3, 5), OrderedDict)])
@pytest.mark.parametrize("older", [None, "protocol 3", "protocol 2", "Python 2"])
def test_baselines_episodes_come_through_with_clipped_actions(lengths, kind, older):
    obs = write_baselines(lengths, kind)
    with zipfile.ZipFile("data.npz") as file:
        members = {name: file.read(name) for name in file.namelist()}
    with zipfile.ZipFile("data.npz", "w") as file:
        for name, content in members.items():
            file.writestr(name, as_from_numpy_1(content, older) if older else content)
    found = converted("data.npz")
    assert tuple(found["length"]) == lengths
    for row, episode in enumerate(obs):
        assert (found["action"][row, : len(episode) - 1] == [0.5, 1]).all()
        for key in episode[0]:
            expected = [one[key] for one in episode]
            np.testing.assert_array_equal(found[key][row, : len(episode)], expected)


class Python2Pickler(pickle._Pickler):
    """Writes bytes as Python 2 wrote its strings."""

    def save(self, value, *rest, **options):
        if isinstance(value, bytes):
            self.write(pickle.BINSTRING + len(value).to_bytes(4, "little") + value)
        else:
            super().save(value, *rest, **options)


def as_from_numpy_1(content, how):
    header, _, rest = content.partition(b"\n")
    if b"|O" not in header:
        return content
    file, pickler = io.BytesIO(), Python2Pickler if how == "Python 2" else pickle.Pickler
    pickler(file, protocol=int(how[-1])).dump(pickle.loads(rest))
    assert (b"_codecs" in file.getvalue()) == (how == "protocol 2")
    return header + b"\n" + file.getvalue().replace(b"numpy._core", b"numpy.core")


def test_a_run_keeps_converted_demos_and_resumes_without_the_original():
    write_baselines()
    folder = her.train(tiny(demos="data.npz", q_filter=False, **LEARNS_FROM))
    Path("data.npz").unlink()
    assert np.load(folder / "demos.npz")["observation"].shape == (2, 5, 2)
    assert float(log_of(her.resume(folder, allow_import=True, n_epochs=2))[1]["cloning_loss"]) > 0


class MakesAFolder:
    def __reduce__(self):
        return os.mkdir, ("made",)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"obs": [[MakesAFolder()]] * 2}, "mkdir, which was not run"),
        ({"acs": np.zeros((2, 4, 3))}, "has the shape (3,). This task needs (2,)"),
        ({"acs": np.zeros((2, 5, 2))}, "it needs 6 rows, one more than the actions"),
        ({"acs": np.zeros((3, 4, 2))}, "not a file of Baselines' demonstrations"),
        ({"obs": np.zeros((2, 5, 6))}, "not a file of Baselines' demonstrations"),
        ({"acs": np.full((2, 4, 2), np.nan)}, "an action that is NaN"),
        ({"obs": [], "acs": []}, "holds no episode"),
    ],
)
def test_a_wrong_file_of_baselines_is_refused_and_runs_no_code(refusal, changes, message):
    write_baselines(info=[MakesAFolder()], **changes)
    assert message in refusal("train", *tiny_flags(demos="data.npz", **LEARNS_FROM))
    assert os.listdir() == ["data.npz"]  # noqa: PTH208


NAMES = [["obs", "acs"], ["observation", "achieved_goal", "desired_goal", "action"]]


@pytest.mark.parametrize("names", NAMES)
def test_a_header_that_claims_gigabytes_is_refused(refusal, names):
    write_boastful_npz("data.npz", names)
    assert "data.npz is not a " in refusal("train", *tiny_flags(demos="data.npz", **LEARNS_FROM))


@pytest.mark.parametrize("names", NAMES)
def test_a_small_file_that_unpacks_beyond_the_limit_is_refused(refusal, monkeypatch, names):
    monkeypatch.setattr(demos, "_MOST_BYTES", 10**5)
    np.savez_compressed("data.npz", **dict.fromkeys(names, np.zeros(10**5)))
    assert Path("data.npz").stat().st_size < 10**4
    assert "the limit is" in refusal("train", *tiny_flags(demos="data.npz", **LEARNS_FROM))


@pytest.fixture
def dataset(monkeypatch, tmp_path):
    """Made by Minari itself. One episode falls off the cliff, and one runs out of time."""
    minari = pytest.importorskip("minari", reason="`make test` installs it")
    from minari.data_collector import EpisodeBuffer

    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))
    env, buffers = her.make_env(CLIFF), []
    episodes = [play(env, 0, [1, 0]), play(env, 1, [0, 0.5])]
    for seen, action in zip(episodes, ([1, 0], [0, 0.5]), strict=True):
        steps = len(seen) - 1
        last = np.arange(steps) == steps - 1
        buffer = EpisodeBuffer(
            observations={key: np.array([one[key] for one in seen]) for key in seen[0]},
            actions=np.array([action] * steps, np.float32),
            rewards=[-1.0] * steps,
            terminations=list(last & (steps < 15)),
            truncations=list(last & (steps == 15)),
            infos={"is_success": np.zeros(steps + 1, bool)},
        )
        buffers.append(buffer)
    with warnings.catch_warnings(action="ignore"):  # of each field of the metadata left out
        spaces = {"observation_space": env.observation_space, "action_space": env.action_space}
        minari.create_dataset_from_buffers("toy/cliff-v0", buffers, **spaces)
    return episodes


def test_a_minari_dataset_is_found_by_its_folder_its_file_or_its_id(dataset):
    folder = "minari/toy/cliff-v0"
    for path in (folder, f"{folder}/data", f"{folder}/data/main_data.hdf5", "toy/cliff-v0"):
        found = converted(path, CLIFF)
        assert list(found["length"]) == [len(one) - 1 for one in dataset]
        assert list(found["dead_end"]) == [True, False]
        assert (found["action"][1] == [0, 0.5]).all()
        for key in dataset[1][0]:
            np.testing.assert_array_equal(found[key][1], [one[key] for one in dataset[1]])
    run = her.train(tiny(env_name=CLIFF, demos="toy/cliff-v0", **LEARNS_FROM))
    shutil.rmtree("minari")
    assert float(log_of(her.resume(run, allow_import=True, n_epochs=2))[1]["cloning_loss"]) > 0


def test_a_minari_dataset_that_is_too_large_damaged_or_would_run_code_is_refused(
    dataset, refusal, monkeypatch
):
    line = ["train", *tiny_flags(env_name=CLIFF, demos="toy/cliff-v0", **LEARNS_FROM)]
    with monkeypatch.context() as patch:
        patch.setattr(demos, "_MOST_BYTES", 1000)
        assert "the limit is" in refusal(*line)
        patch.setitem(sys.modules, "minari", None)
        assert 'pip install "her-mpi[minari]"' in refusal(*line)
    os.truncate("minari/toy/cliff-v0/data/main_data.hdf5", 100)
    assert "not a Minari dataset" in refusal(*line)
    path = Path("minari/toy/cliff-v0/data/metadata.json")
    metadata = json.loads(path.read_text())
    del metadata["action_space"]
    path.write_text(json.dumps(metadata))
    assert "would run its code" in refusal(*line)
