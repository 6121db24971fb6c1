"""Gymnasium's wrappers and simulators' own: a task builds, or is refused with its cause."""

import os
from importlib.util import find_spec
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import wide_tasks
from gymnasium.envs.registration import EnvSpec, WrapperSpec
from gymnasium.vector import VectorEnv
from gymnasium.wrappers.vector import DictInfoToList, NormalizeObservation
from support import HER, ROOT, collected, run, timeless_log, tiny, tiny_flags
from toy_tasks import Point

import her
from her.envs.building.nests import as_dict, row_of

MODES = ["NextStep", "SameStep", "Disabled"]
DRAWING_TASKS = """
import mujoco
import numpy as np
from gymnasium.wrappers import AddRenderObservation

import her


def reach():
    env = her.make_env("FetchReach-v4", render_mode="rgb_array", width=16, height=16)
    return AddRenderObservation(env, render_only=False)


def by_hand():
    mujoco.Renderer(mujoco.MjModel.from_xml_string("<mujoco/>"), 8, 8)


if __name__ == "__main__":
    first = reach()
    alone = first.reset(seed=0)[0]["pixels"]
    reach().close()
    assert alone.std() > 10
    np.testing.assert_array_equal(first.reset(seed=0)[0]["pixels"], alone)
"""


@pytest.fixture
def no_display(monkeypatch):
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "MUJOCO_GL", "PYOPENGL_PLATFORM"):
        monkeypatch.delenv(name, raising=False)
    Path("drawing.py").write_text(DRAWING_TASKS)


def refusal_in_a_process(name, **variables):
    done = run([*HER, "train", *tiny_flags(env_name=name)], variables)
    assert (done.returncode, "Traceback" in done.stderr) == (2, False), done.stderr
    return done.stderr


@pytest.mark.usefixtures("opengl", "no_display")
def test_a_task_draws_with_no_display_and_another_instance_does_not_spoil_its_frames():
    done = run([HER[0], "drawing.py"])
    assert done.returncode == 0, done.stderr


@pytest.mark.usefixtures("no_display")
def test_a_task_that_draws_with_no_opengl_is_told_what_to_install():
    assert "Install libosmesa6" in refusal_in_a_process("drawing:reach", MUJOCO_GL="off")


@pytest.mark.skipif(os.uname().sysname != "Linux", reason="a Mac needs no display")
@pytest.mark.usefixtures("opengl", "no_display")
def test_a_task_with_a_renderer_of_its_own_is_told_which_opengl_works():
    assert "Set the environment variable MUJOCO_GL=" in refusal_in_a_process("drawing:by_hand")


def under(wrapper, make, is_inside):
    """The settings that apply a wrapper in the user's function, or by its flag."""
    if is_inside:
        return tiny(env_name=lambda: wrapper(make()))
    return tiny(env_name=make, env_wrappers=[f"{wrapper.__module__}:{wrapper.__name__}"])


@pytest.mark.parametrize("is_inside", [False, True])
def test_frames_of_a_task_with_no_render_mode_are_refused_with_the_mode(is_inside):
    with pytest.raises(her.InputError, match='render_mode="rgb_array"'):
        her.train(under(gymnasium.wrappers.AddRenderObservation, Point, is_inside))


@pytest.mark.parametrize("is_inside", [False, True])
@pytest.mark.parametrize("mode", MODES)
def test_normalised_goals_are_refused_while_the_batch_is_built(mode, is_inside):
    with pytest.raises(her.InputError, match="Drop it: her normalises the observations itself"):
        her.train(under(NormalizeObservation, lambda: wide_tasks.synced(mode=mode), is_inside))


@pytest.mark.parametrize(
    "make",
    [
        lambda: gymnasium.wrappers.NormalizeObservation(Point()),
        lambda: with_goals(NormalizeObservation(wide_tasks.synced())),
    ],
)
def test_normalised_goals_are_refused_in_one_environment_and_beneath_a_goal_wrapper(make):
    with pytest.raises(her.InputError, match="Drop it: her normalises the observations itself"):
        her.train(tiny(env_name=make))


def test_any_other_wrapper_of_gymnasium_that_does_not_fit_is_named():
    with pytest.raises(her.InputError, match="GrayscaleObservation cannot wrap this task"):
        her.make_env(lambda: gymnasium.wrappers.GrayscaleObservation(Point()))


def test_a_fault_in_the_users_code_beneath_a_wrapper_keeps_its_traceback():
    class Faulty(Point):
        def reset(self, **options):
            raise KeyError("mine")

    def make():
        env = Faulty()
        env.render_mode = "rgb_array"
        return gymnasium.wrappers.AddRenderObservation(env)

    with pytest.raises(KeyError, match="mine"):
        her.make_env(make)


def test_a_list_of_infos_keeps_each_rows_own_keys_and_values():
    rows = [
        {"count": 1, "deep": {"place": np.ones(2)}, "ragged": np.ones(1)},
        {},
        {"count": 2.5, "deep": {"word": "far"}, "ragged": np.ones(3)},
    ]
    info = as_dict(rows)
    np.testing.assert_equal([row_of(info, row) for row in range(3)], rows)
    assert info["count"].tolist() == [1, 0, 2.5]


@pytest.mark.parametrize("mode", MODES)
def test_a_batch_with_a_list_of_infos_is_the_same_task(mode):
    plain = her.train(tiny(env_name=lambda: wide_tasks.synced(mode=mode)))
    listed = her.train(tiny(env_name=lambda: DictInfoToList(wide_tasks.synced(mode=mode))))
    assert timeless_log(listed) == timeless_log(plain)


def flat_batch(mode):
    def make():
        flat = gymnasium.wrappers.FlattenObservation(wide_tasks.Ending())
        return gymnasium.wrappers.TimeLimit(flat, 15)

    return gymnasium.vector.SyncVectorEnv([make] * 3, autoreset_mode=mode)


def with_goals(envs):
    return her.VectorGoalWrapper(
        envs, achieved=[0, 1], desired=lambda x, _: x[:, 2:4], tolerance=0.3, observation=[0, 1]
    )


@pytest.mark.parametrize("mode", MODES)
def test_a_list_of_infos_may_be_made_above_or_beneath_the_goal_wrapper(mode):
    plain = her.train(tiny(env_name=lambda: with_goals(flat_batch(mode))))
    above = her.train(tiny(env_name=lambda: DictInfoToList(with_goals(flat_batch(mode)))))
    beneath = her.train(tiny(env_name=lambda: with_goals(DictInfoToList(flat_batch(mode)))))
    assert timeless_log(above) == timeless_log(beneath) == timeless_log(plain)


class OwnLimit(gymnasium.Wrapper):
    """A simulator's own time limit, which is no `TimeLimit` and leaves no trace in `spec`."""

    def __init__(self, env):
        super().__init__(env)
        self._max_episode_steps = 7


class Rows(gymnasium.Env):
    """A batch that is a plain `Env`."""

    def __init__(self, num_envs=1):
        batch = wide_tasks.synced(num_envs)
        self.num_envs, self.metadata = num_envs, batch.metadata
        self.reset, self.step = batch.reset, batch.step
        self.compute_reward = batch.envs[0].get_wrapper_attr("compute_reward")
        for name in ("observation_space", "action_space"):
            setattr(self, name, getattr(batch, name))
            setattr(self, f"single_{name}", getattr(batch, f"single_{name}"))

    def reset(self, **options): ...


class OwnVectorWrapper(VectorEnv):
    """It is no `VectorWrapper`, and keeps its task under a name of its own."""

    def __init__(self, num_envs=2):
        self._task = OwnLimit(rows := Rows(num_envs))
        vars(self).update({x: one for x, one in vars(rows).items() if x != "compute_reward"})

    @property
    def unwrapped(self):
        return self._task.unwrapped


def register(monkeypatch, entry_point, vector_entry_point):
    wrappers = (WrapperSpec("OwnLimit", f"{__name__}:OwnLimit", {}),)
    spec = EnvSpec(
        "Own-v0", entry_point, vector_entry_point=vector_entry_point, additional_wrappers=wrappers
    )
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    return tiny(env_name=spec.id, num_envs=4)


@pytest.mark.parametrize("make", [lambda: OwnLimit(Point()), OwnVectorWrapper])
def test_a_simulators_own_time_limit_is_the_horizon(make):
    task = collected(tiny(env_name=make)).task
    assert (task.horizon, task.declares_horizon) == (7, True)


def test_an_id_with_wrappers_gives_its_batch_if_that_has_them(monkeypatch):
    task = collected(register(monkeypatch, Rows, OwnVectorWrapper)).task
    assert (task.batch_rows, task.horizon) == (4, 7)


def test_an_id_whose_batch_lacks_its_wrappers_gives_plain_copies(monkeypatch):
    trainer = collected(register(monkeypatch, Point, wide_tasks.synced))
    (worker,) = trainer.workers
    assert (trainer.task.batch_rows, len(worker.envs), trainer.task.horizon) == (0, 4, 7)


def test_an_id_that_can_have_its_wrappers_in_no_way_is_refused(monkeypatch):
    with pytest.raises(her.InputError, match="wrapper OwnLimit, which its batch lacks"):
        collected(register(monkeypatch, None, wide_tasks.synced))


def test_an_id_whose_batch_needs_another_device_is_told_how_to_get_copies(monkeypatch):
    def on_a_gpu(num_envs):
        raise RuntimeError("no GPU")

    with pytest.raises(her.InputError, match=r"batch of 4: 'no GPU'\. To step plain copies"):
        collected(register(monkeypatch, Point, on_a_gpu))


def test_a_batch_that_is_a_plain_env_is_told_to_take_a_vector_wrapper():
    with pytest.raises(her.InputError, match="steps 3 environments at once"):
        collected(tiny(env_name=Rows, num_envs=3))


@pytest.mark.skipif(not find_spec("mani_skill"), reason="needs ManiSkill")
@pytest.mark.slow
def test_maniskills_push_stores_whole_episodes_of_its_own_length():
    name = f"{ROOT}/experiments/tasks/maniskill_push.py:make"
    trainer = collected(tiny(env_name=name, buffer_size=5000))
    assert (trainer.task.horizon, trainer.task.declares_horizon) == (50, True)
    steps = trainer.buffer.steps_since(0)
    assert steps.t.tolist() == [*range(50)] * 2
    # The task puts the goal 20 cm beyond the cube, and a reset would draw another.
    start = steps.achieved_at(0 * steps.t)
    np.testing.assert_allclose(steps.desired_at(steps.t + 1), start + np.array([0.2, 0]), atol=1e-6)


def test_a_task_named_by_keyword_is_refused_with_the_form_that_works():
    with pytest.raises(her.InputError, match=r"her\.make_env\('toy_tasks:Point-v0', \.\.\.\)"):
        her.make_env(env_name="toy_tasks:Point-v0")


def test_a_tasks_own_argument_called_env_name_reaches_it():
    def make(env_name):
        env = Point()
        env.given = env_name
        return env

    assert her.make_env(make, env_name="inner").given == "inner"
