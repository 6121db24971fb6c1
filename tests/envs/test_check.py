"""`her check` finds what random actions do not show, and says what to declare."""

import json

import gymnasium
import numpy as np
import pytest
from toy_tasks import box


def report(cli, name, *flags, **kwargs):
    status, out, _ = cli(
        "check", "--env-name", f"toy_tasks:{name}-v0", "--env-kwargs", json.dumps(kwargs), *flags
    )
    return status, [line for line in out.splitlines() if not line.startswith("ok")]


def test_a_task_that_declares_everything_has_no_finding(cli):
    assert report(cli, "Slow", "--goal-tolerance", 0.15) == (0, [])


def test_it_names_each_thing_that_could_be_declared(cli):
    status, notes = report(cli, "DenseNoSuccess")
    assert status == 0
    assert [note.split()[1] for note in notes] == ["success", "tolerance", "set_goal"]
    assert "max_episode_steps" in report(cli, "LimitsItself")[1][0]


@pytest.mark.parametrize("fault", ["bonus", "shaping"])
def test_a_reward_that_step_adds_for_the_goal_fails(cli, fault):
    status, findings = report(cli, "Slow", fault=fault)
    assert (status, "Under another goal" in findings[-1]) == (1, True)


def test_a_penalty_of_its_own_passes_and_is_shown(cli):
    status, findings = report(cli, "Bumper")
    assert (status, "-3 to 0 beyond compute_reward" in findings[-1]) == (0, True)


def test_a_reward_that_reads_the_simulator_only_at_a_wall_is_refused(cli):
    status, _, err = cli(
        "check", "--env-name", "toy_tasks:Slow-v0", "--env-kwargs", '{"fault": "live"}'
    )
    assert (status, "reads the live simulator" in err) == (2, True)


def test_an_ending_that_never_comes_fails(cli):
    status, findings = report(cli, "NeverEndsAsItSays")
    assert (status, "steps that went on" in findings[-1]) == (1, True)


def leaking(env):
    def with_offset(seen):
        offset = seen["achieved_goal"][1] - seen["desired_goal"][1]
        return {**seen, "observation": np.append(seen["observation"], offset)}

    space = gymnasium.spaces.Dict({**env.observation_space, "observation": box(3)})
    return gymnasium.wrappers.TransformObservation(env, with_offset, space)


def test_a_goal_inside_the_observation_fails(cli):
    status, findings = report(cli, "Point", "--env-wrappers", f"{__name__}:leaking")
    assert (status, "entries [2] show the desired goal" in findings[-1]) == (1, True)
