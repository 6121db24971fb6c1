"""Logs as people have them: flat arrays, HDF5, Minari, and no goals."""

import json
import os
import re
import warnings
from functools import partial
from pathlib import Path

import gymnasium
import h5py
import minari
import numpy as np
import pandas as pd
import pytest
from agents import stored_states
from gymnasium import spaces
from gymnasium.wrappers import TimeLimit, TransformObservation
from minari.data_collector import EpisodeBuffer
from support import MPICH, ROOT, assert_same_run, timeless_log, tiny, tiny_flags

import her
from her.envs.spaces.forms import unflatten

LENGTHS = (9, 3, 12, 1, 7, 5)
SMALL = {"n_cycles": 2, "n_batches": 2, "hidden_sizes": (8,), "n_test_rollouts": 2}


class Rover(gymnasium.Env):
    """It has no goal keys. It shows its position, its last action, and a target."""

    observation_space = spaces.Box(-9, 9, (6,), np.float32)
    action_space = spaces.Box(-2, 2, (2,), np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = self.np_random.uniform(-1, 1, 6).astype(np.float32)
        return self.state.copy(), {"target": self.state[4:].copy()}

    def step(self, action):
        self.state[:2] += 0.1 * action
        self.state[2:4] = action
        return self.state.copy(), 0.0, False, False, {}


def rover(inner=None, **parts):
    parts = {"achieved": [0, 1], "desired": [4, 5], "observation": [0, 1, 2, 3]} | parts
    return TimeLimit(her.GoalWrapper(inner or Rover(), tolerance=0.2, **parts), 12)


def told_its_target():
    return rover(desired=lambda _, info: info["target"])


def peeking(part, indices):
    inner = Rover()
    return rover(inner, **{part: lambda *_: inner.state[indices]})


def rovers():
    batch = gymnasium.vector.SyncVectorEnv([lambda: TimeLimit(Rover(), 12)] * 2)
    return her.VectorGoalWrapper(
        batch, achieved=lambda seen, _: seen[:, :2], desired=[4, 5], tolerance=0.2
    )


def batch_of_rovers():
    return gymnasium.vector.SyncVectorEnv([rover] * 2)


def played(lengths=LENGTHS):
    """For each episode, its observations and its actions."""
    env = Rover()
    episodes = []
    for seed, length in enumerate(lengths):
        actions = np.random.default_rng(seed).uniform(-2, 2, (length, 2)).astype(np.float32)
        seen = [env.reset(seed=seed)[0], *(env.step(action)[0] for action in actions)]
        episodes.append((np.array(seen), actions))
    return episodes


def marks_at_ends(arrays):
    return np.concatenate([np.arange(len(rows)) == len(rows) - 1 for rows in arrays])


def as_ogbench(episodes):
    """An episode's last row has an action that leads nowhere."""
    seen, actions = zip(*episodes, strict=True)
    return {
        "observations": np.concatenate(seen),
        "actions": np.concatenate([[*own, [np.nan, 7]] for own in actions], dtype=np.float32),
        "terminals": marks_at_ends(seen),
    }


def as_d4rl(episodes):
    seen, actions = zip(*episodes, strict=True)
    return {
        "observations": np.concatenate([own[:-1] for own in seen]),
        "next_observations": np.concatenate([own[1:] for own in seen]),
        "actions": np.concatenate(actions),
        "terminals": np.zeros((sum(map(len, actions)), 1)),
        "timeouts": marks_at_ends(actions),
    }


def entries_of(rows):
    goals = {"achieved_goal": rows[..., :2], "desired_goal": rows[..., 4:]}
    return {"observation": rows[..., :4], **goals}


def as_padded(episodes):
    lengths = [len(actions) for _, actions in episodes]

    def pad(rows, length):
        return np.pad(rows, ((0, max(lengths) - length), (0, 0)), constant_values=np.nan)

    seen, actions = (np.array([*map(pad, each, lengths)]) for each in zip(*episodes, strict=True))
    return {"observation": seen, "action": actions, "length": lengths}


def npz(arrays):
    np.savez_compressed("log.npz", **arrays)
    return "log.npz"


def hdf5(arrays):
    with h5py.File("log.hdf5", "w") as file:
        for name, array in arrays.items():
            file[name] = array
    return "log.hdf5"


def in_minari(episodes):
    buffers = [
        EpisodeBuffer(
            observations=seen,
            actions=actions,
            rewards=[0.0] * len(actions),
            terminations=[False] * len(actions),
            truncations=list(marks_at_ends([actions])),
        )
        for seen, actions in episodes
    ]
    stated = {"observation_space": Rover.observation_space, "action_space": Rover.action_space}
    with warnings.catch_warnings(action="ignore"):  # of each field of the metadata left out
        minari.create_dataset_from_buffers("toy/rover-v0", buffers, **stated)
    return "toy/rover-v0"


def with_entries(arrays, name, prefix=""):
    rows = arrays.pop(name)
    return arrays | {prefix + key: entry for key, entry in entries_of(rows).items()}


LAYOUTS = {
    "OGBench": lambda episodes: npz(as_ogbench(episodes)),
    "D4RL": lambda episodes: hdf5(as_d4rl(episodes)),
    "Minari": in_minari,
    "padded": lambda episodes: npz(as_padded(episodes)),
}
WITH_ENTRIES = {
    "her's own": lambda episodes: npz(with_entries(as_padded(episodes), "observation")),
    "flat entries": lambda episodes: npz(with_entries(as_ogbench(episodes), "observations")),
    "a group": lambda episodes: hdf5(
        with_entries(as_ogbench(episodes), "observations", "observations/")
    ),
}


@pytest.fixture(autouse=True)
def _minari_home(monkeypatch, tmp_path):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))


def agent_on(dataset, env=rover, **settings):
    settings = {"verbose": False, "num_workers": 1, **SMALL, **settings}
    return her.Agent(env, dataset=dataset, **settings)


def states_of(episodes):
    return np.concatenate([np.hstack([*entries_of(seen).values()]) for seen, _ in episodes])


@pytest.mark.parametrize("layout", LAYOUTS | WITH_ENTRIES)
def test_the_same_steps_give_the_same_run_in_every_layout(layout):
    reference = agent_on(WITH_ENTRIES["her's own"](played())).learn(4)
    agent = agent_on((LAYOUTS | WITH_ENTRIES)[layout](played()))
    (buffer,) = agent.buffers
    steps = buffer.steps_since(0)
    np.testing.assert_array_equal(*stored_states(agent), states_of(played()))
    np.testing.assert_array_equal(2 * steps.actions_at(steps.t), as_d4rl(played())["actions"])
    assert not steps.is_dead_end.any()
    assert_same_run(agent.learn(4).folder, reference.folder)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_serves_as_demonstrations(layout):
    settings = {"env_name": rover, "demo_batch_size": 8, "n_epochs": 1}
    reference = her.train(tiny(demos=WITH_ENTRIES["her's own"](played()), **settings))
    folder = her.train(tiny(demos=LAYOUTS[layout](played()), **settings))
    assert timeless_log(folder) == timeless_log(reference)


@pytest.mark.parametrize(
    "env", [partial(rover, achieved=lambda seen, _: seen[:2]), rovers, batch_of_rovers]
)
def test_functions_and_batches_split_logs_as_they_split_their_own(env):
    agent = agent_on(npz(as_ogbench(played())), env)
    np.testing.assert_array_equal(*stored_states(agent), states_of(played()))


@pytest.mark.parametrize("env", [told_its_target, partial(peeking, "desired", [4, 5])])
def test_a_goal_that_the_log_lacks_is_one_that_another_episode_has_achieved(env):
    episodes = played()
    (states,) = stored_states(agent_on(npz(as_ogbench(episodes)), env))
    np.testing.assert_array_equal(states[:, :6], states_of(episodes)[:, :6])
    ends = [seen[-1, :2] for seen, _ in episodes]
    goals = np.repeat(np.roll(ends, -3, axis=0), np.add(LENGTHS, 1), axis=0)
    np.testing.assert_array_equal(states[:, 6:], goals)


class FilmedRover(gymnasium.ObservationWrapper):
    observation_space = spaces.Dict(
        {"body": Rover.observation_space, "camera": spaces.Box(0, 255, (16, 16, 3), np.uint8)}
    )

    def observation(self, seen):
        return {"body": seen, "camera": self.frames_of(seen)}

    @staticmethod
    def frames_of(seen):
        brightness = np.uint8(128 + 30 * seen[..., 0])
        return np.multiply.outer(brightness, np.ones((16, 16, 3), np.uint8))


def test_a_flat_log_with_images_is_split_and_warm_starts_a_run():
    def env():
        return rover(FilmedRover(Rover()), observation=None)

    arrays = as_ogbench(played())
    rows = arrays.pop("observations")
    frames = FilmedRover.frames_of(rows)
    path = hdf5(arrays | {"observations/body": rows, "observations/camera": frames})
    agent = agent_on(path, env).learn(2)
    (buffer,) = agent.buffers
    (states,) = stored_states(agent)
    np.testing.assert_array_equal(states[:, ~buffer.layout.is_image], states_of(played()))
    stored = unflatten(buffer.layout.forms["camera"], states[:, buffer.layout.is_image])
    np.testing.assert_array_equal(stored, frames)
    seen, _ = env().reset(seed=0)
    warm = agent_on(path, env, init_from=agent.folder)
    np.testing.assert_array_equal(warm.predict(seen), agent.predict(seen))


def test_a_demonstration_with_no_goal_pursues_its_own_end():
    path = npz(as_ogbench(played()))
    folder = her.train(tiny(env_name=told_its_target, demos=path, demo_batch_size=8))
    kept = np.load(folder / "demos.npz")
    for row, (seen, _) in enumerate(played()):
        assert (kept["desired_goal"][row, : len(seen)] == seen[-1, :2]).all()


@pytest.mark.parametrize(
    ("env", "words"),
    [
        (partial(peeking, "achieved", [0, 1]), "'achieved_goal' reads more than an observation"),
        (lambda: TransformObservation(rover(), dict, None), "TransformObservation changes"),
        ("toy_tasks:Point-v0", "--goal-entries 0 1"),
    ],
)
def test_a_task_that_cannot_split_a_log_says_why(env, words):
    with pytest.raises(her.InputError, match=words):
        agent_on(npz(as_ogbench(played())), env)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_with_no_task_the_user_names_the_goal(layout):
    path = LAYOUTS[layout](played())
    with pytest.raises(her.InputError, match="--goal-entries 0 1"):
        agent_on(path, None, goal_tolerance=0.2)
    with pytest.raises(her.InputError, match=r"entry 6, .* shape \(6,\)"):
        agent_on(path, None, goal_tolerance=0.2, goal_entries=[0, 6])
    agent = agent_on(path, None, goal_tolerance=0.2, goal_entries=[1, 0]).learn(4)
    (states,) = stored_states(agent)
    rows = as_ogbench(played())["observations"]
    np.testing.assert_array_equal(states[:, :8], rows[:, [*range(6), 1, 0]])
    assert len(timeless_log(her.resume(agent.folder, total_updates=8))) == 2


def test_a_later_stage_does_not_call_the_goal_entries_useless():
    agent = agent_on(npz(as_ogbench(played())), None, goal_tolerance=0.2, goal_entries=[0, 1])
    agent.learn(4).learn(30, env=lambda: rover(observation=slice(None)))
    with warnings.catch_warnings(record=True, action="always") as caught:
        agent.learn(30, buffer_size=500)
    assert [str(one.message) for one in caught if "--goal-entries" in str(one.message)] == []


def test_logs_with_no_task_and_no_desired_goal_go_on_in_a_task():
    arrays = with_entries(as_padded(played()), "observation")
    del arrays["desired_goal"]
    agent = agent_on(npz(arrays), None, goal_tolerance=0.2).learn(4).learn(30, env=rover)
    assert np.load(agent.folder / "demos.npz")["length"].tolist() == [*LENGTHS]


@pytest.mark.parametrize(("env", "failures"), [(rover, [3]), (told_its_target, [3, 7])])
def test_terminals_beside_timeouts_terminate_and_fail_unless_at_the_goal(env, failures):
    episodes = played([4, 4, 4])
    episodes[1][0][:, 4:] = episodes[1][0][-1, :2]
    arrays = as_d4rl(episodes)
    arrays["terminals"][[3, 7]] = 1
    arrays["timeouts"][[3, 7]] = 0
    (buffer,) = agent_on(hdf5(arrays), env).buffers
    assert np.flatnonzero(buffer.steps_since(0).is_dead_end).tolist() == failures


def test_a_dataset_sizes_its_own_buffer_with_no_padding(monkeypatch):
    monkeypatch.setattr("her.store.demos._MOST_BYTES", 1)
    lengths = [400, *[2] * 50]
    agent = agent_on(npz(as_ogbench(played(lengths))), buffer_size=20, num_workers=2).learn(2)
    rows = np.add(lengths, 1)
    assert [len(buffer.states) for buffer in agent.buffers] == [rows[::2].sum(), rows[1::2].sum()]
    loaded = her.Agent.load(agent.folder, rover).learn(2, near_miss=0)
    assert sum(map(len, loaded.buffers)) == sum(lengths)


def test_ranks_divide_a_flat_log_as_one_process_does():
    settings = {"env_name": "none", "dataset": npz(as_ogbench(played())), "num_workers": 2}
    settings |= {"goal_entries": (0, 1), "goal_tolerance": (0.2,), "exact": True}
    MPICH.train(2, "two", **settings)
    assert timeless_log("two") == timeless_log(her.train(tiny(**settings)))


def changed(arrays, name, row, value):
    arrays[name] = np.array(arrays[name], float)
    arrays[name][row] = value
    return arrays


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda d: changed(d, "observations", 17, np.nan), "in row 17 of 'observations'"),
        (lambda d: changed(d, "actions", 30, 1e300), "in row 30 of 'actions'"),
        (lambda d: changed(d, "actions", 10, 3), "step 1 of episode 1 has an action"),
        (lambda d: changed(d, "timeouts", 5, 2), "row 5 of 'timeouts' is 2.0"),
        (lambda d: changed(d, "timeouts", 8, 0), "row 8 of 'next_observations' is not row 9"),
        (lambda d: d | {"actions": d["actions"][:-2]}, "'actions' ends before row 35"),
        (lambda d: d | {"actions": d["actions"][:, :1]}, "an action has the shape (1,)"),
        (lambda d: d | {"terminals": d["actions"]}, "'terminals' needs one number a row"),
        (lambda d: {name: d[name][:0] for name in d}, "holds no episode"),
        (lambda d: {name: d[name] for name in d if name[0] != "t"}, "lacks 'terminals'"),
        (lambda d: {name: d[name] for name in d if name[0] != "a"}, "lacks 'actions'"),
        (
            lambda d: d | {name: d[name][:, :5] for name in d if "observations" in name},
            "not those of the task beneath GoalWrapper",
        ),
    ],
)
@pytest.mark.parametrize("write", [npz, hdf5])
def test_a_wrong_array_is_named_with_its_row(write, change, words):
    with pytest.raises(her.InputError, match=re.escape(words)):
        agent_on(write(change(as_d4rl(played()))))
    assert not Path("runs").exists()


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_a_truncated_file_is_named_with_its_array_and_row(save):
    noise = np.random.default_rng(0).integers(256, size=(2, 1000, 100), dtype=np.uint8)
    save("log.npz", observations=noise[0], actions=noise[1])
    os.truncate("log.npz", 150_000)
    with pytest.raises(her.InputError, match=r"cut off, at row 49\d of 'actions'"):
        agent_on("log.npz")
    os.truncate(hdf5(as_d4rl(played())), 3000)
    with pytest.raises(her.InputError, match=r"not a whole HDF5 file: .*truncated"):
        agent_on("log.hdf5")


def test_an_array_that_stands_for_another_file_is_not_read():
    arrays = as_ogbench(played())
    arrays.pop("actions").tofile("other")
    with h5py.File(hdf5(arrays), "a") as file:
        file.create_dataset("actions", (43, 2), "f4", external=[("other", 0, 43 * 8)])
    with pytest.raises(her.InputError, match="lacks 'actions'"):
        agent_on("log.hdf5")


def test_a_minari_id_that_is_not_downloaded_says_so(refusal):
    message = refusal("train", *tiny_flags(dataset="D4RL/pointmaze/large-v2"))
    assert "minari download D4RL/pointmaze/large-v2" in message


def in_robomimic(episodes):
    arrays = {}
    for index, (seen, actions) in enumerate(episodes):
        demo = {"obs/arm": seen[:, :4], "obs/object": seen[:, 4:]}
        demo["actions"] = np.pad(actions, ((0, 1), (0, 0)))
        arrays |= {f"data/demo_{index}/{name}": array for name, array in demo.items()}
    return hdf5(arrays), ["arm", "object"]


def in_lerobot(episodes):
    Path("robot/meta").mkdir(parents=True)
    Path("robot/meta/info.json").write_text(json.dumps({"codebase_version": "v2.1"}))
    Path("robot/data/chunk-000").mkdir(parents=True)
    for index, (seen, actions) in enumerate(episodes):
        table = {"observation.state": [*seen], "action": [*np.pad(actions, ((0, 1), (0, 0)))]}
        table |= {"episode_index": index, "frame_index": range(len(seen))}
        pd.DataFrame(table).to_parquet(f"robot/data/chunk-000/episode_{index:06}.parquet")
    return "robot", ["observation.state"]


@pytest.mark.parametrize(("name", "write"), [("robomimic", in_robomimic), ("LeRobot", in_lerobot)])
def test_another_format_is_named_and_the_manuals_recipe_converts_it(name, write):
    path, keys = write(played())
    with pytest.raises(her.InputError, match=f'dataset of {name}. .*"Logged data"'):
        agent_on(path)
    page = (ROOT / "docs/guides/logged-data.md").read_text()
    functions = {}
    for recipe in re.findall(r"```python\n([^`]*def from_[^`]*)```", page):
        exec(recipe, functions)
    functions[f"from_{name.lower()}"](path, keys, "converted.npz")
    np.testing.assert_array_equal(*stored_states(agent_on("converted.npz")), states_of(played()))
