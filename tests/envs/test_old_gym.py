"""Every mix of the old gym's conventions is the same task as in Gymnasium's."""

from types import SimpleNamespace

import gym
import gymnasium
import numpy as np
import pytest
from support import check_task, timeless_log, tiny
from toy_tasks import Point

import her


class Base(gym.Env):
    def __init__(self, gives_info=False, values=4):
        self.point, self.gives_info, self.values = Point(), gives_info, values
        self.compute_reward = self.point.compute_reward
        self.action_space = gym.spaces.Box(-1, 1, (2,))
        self.observation_space = gym.spaces.Dict(
            {key: gym.spaces.Box(-9, 9, (2,)) for key in self.point.observation_space}
        )

    def start(self, seed):
        observation, _ = self.point.reset(seed=seed)
        return (observation, {"fresh": True}) if self.gives_info else observation

    def step(self, action):
        observation, reward, done, _, info = outcome = self.point.step(action)
        return outcome if self.values == 5 else (observation, reward, done, info)


class SeedMethod(Base):
    next_seed = None

    def seed(self, seed=None):
        self.next_seed = seed

    def reset(self):
        return self.start(self.next_seed)


class SeedMethodAndAnyKeyword(SeedMethod):
    def reset(self, **ignored):
        return super().reset()


class SeedAlone(Base):
    def reset(self, seed=None):
        return self.start(seed)


class SeedAndOptions(Base):
    def reset(self, *, seed=None, options=None):
        return self.start(seed)


class AnyKeyword(Base):
    def reset(self, **options):
        return self.start(options.get("seed"))


class InfoOnRequest(Base):
    def reset(self, *, seed=None, return_info=False, options=None):
        assert return_info
        return self.start(seed)


class Limited(gym.Wrapper):
    """The time limit of gym 0.21, which takes any keyword and has four values."""

    def __init__(self, env):
        super().__init__(env)
        self._max_episode_steps = 15

    def reset(self, **options):
        self.steps = 0
        return self.env.reset(**options)

    def step(self, action):
        observation, reward, done, info = self.env.step(action)
        self.steps += 1
        if self.steps == 15:
            done, info = True, info | {"TimeLimit.truncated": not done}
        return observation, reward, done, info


KINDS = [SeedMethod, SeedMethodAndAnyKeyword, SeedAlone, SeedAndOptions, AnyKeyword, InfoOnRequest]


@pytest.fixture(scope="module")
def plain_log(tmp_path_factory):
    return timeless_log(her.train(tiny(save_dir=tmp_path_factory.mktemp("plain"))))


@pytest.mark.parametrize("values", [4, 5])
@pytest.mark.parametrize("gives_info", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_any_mix_of_conventions_gives_the_seeded_episode(kind, gives_info, values):
    env, twin = her.make_env(kind, gives_info=gives_info, values=values), Point()
    info = {"fresh": True} if gives_info else {}
    np.testing.assert_equal(env.reset(seed=7), (twin.reset(seed=7)[0], info))
    action = np.ones(2, np.float32)
    np.testing.assert_equal(env.step(action), twin.step(action))


@pytest.mark.parametrize("kind", [SeedMethod, SeedAndOptions])
def test_an_old_time_limit_is_the_horizon_and_no_failure(kind, plain_log):
    assert timeless_log(her.train(tiny(env_name=lambda: Limited(kind())))) == plain_log


def test_a_wrapper_whose_reset_takes_nothing_is_given_no_seed():
    class Bare(gym.Wrapper):
        def reset(self):
            return self.env.reset()

    assert "desired_goal" in her.make_env(lambda: Bare(SeedAlone())).reset(seed=1)[0]


def test_an_observation_that_is_a_pair_is_not_taken_for_one_with_its_info():
    class Paired(SeedAlone):
        def __init__(self):
            super().__init__()
            self.observation_space = gym.spaces.Tuple([self.action_space, self.observation_space])

        def reset(self, seed=None):
            return np.zeros(2), super().reset(seed)

    observation, info = her.make_env(Paired).reset(seed=0)
    assert (len(observation), "desired_goal" in observation[1], info) == (2, True, {})


def test_an_id_in_the_registry_of_gym_0_21_has_its_arguments_and_its_limit(monkeypatch):
    spec = SimpleNamespace(entry_point=SeedMethod, max_episode_steps=12, _kwargs={"values": 5})
    monkeypatch.setattr(gym.envs, "registry", SimpleNamespace(env_specs={"Ancient-v0": spec}))
    monkeypatch.setattr(gym, "spec", {"Ancient-v0": spec}.get)
    assert her.make_env("Ancient-v0").get_wrapper_attr("values") == 5
    assert check_task("Ancient-v0", {}).horizon == 12


def test_a_wrapper_of_gymnasium_around_an_old_task_names_the_way_to_convert_it():
    with pytest.raises(her.InputError, match=r"old gym\. Build that task with her\.make_env"):
        her.make_env(lambda: gymnasium.wrappers.TimeLimit(SeedAlone(), 5))
