"""A setting has its effect, or the user is told that it has none. What changes nothing does so."""

import numpy as np

import her
from ledger.draws import CHANGES
from ledger.matching import ACHIEVED


class SameDDPG(her.DDPG):
    pass


class SameTD3(her.TD3):
    pass


class SameSAC(her.SAC):
    pass


class SameTQC(her.TQC):
    pass


class SameDQN(her.DQN):
    pass


class SameIQL(her.IQL):
    pass


_EMPTY_SUBCLASSES = {
    "ddpg": SameDDPG,
    "td3": SameTD3,
    "sac": SameSAC,
    "tqc": SameTQC,
    "dqn": SameDQN,
    "iql": SameIQL,
}


def check_settings(trial):
    """The first run is compared with a twin, which has no spy and is never interrupted."""
    use = trial.draw.use
    first = trial.runs[0]
    _check_values_in_use(first)
    if use.twin == "changed setting":
        _check_changed_setting(trial, first, use.changed_setting)
    elif use.twin == "empty subclass":
        subclass = _EMPTY_SUBCLASSES[first.settings["algorithm"]]
        _check_same_run(first, _twin(trial, algorithm=subclass), "an empty subclass")
    else:
        _check_same_run(first, _twin(trial), "a plugin that only watches")
    if trial.expects_refusal:
        _check_refusal(trial)


def _twin(trial, **changes):
    twin = trial.new_run("twin", plugins=trial.plugins_that_act, **changes)
    twin.train()
    return twin


def _hashes(run):
    return [row["replica_hash"] for row in run.log]


def _check_values_in_use(run):
    """The other laws read these values from her, so they must be the ones that were asked for."""
    for name in ("n_step", "move_bonus", "near_miss", "truncation_cost"):
        if name in run.asked:
            assert run.settings[name] == run.asked[name] or _lines_about(run, name), (
                f"settings: {name} is {run.settings[name]}, though {run.asked[name]} was asked for."
            )


def _check_same_run(first, twin, difference):
    if len(first.instances_by_job) > 1:
        difference += ", or a resume,"
    names = [name for name, value in first.settings.items() if twin.settings[name] != value]
    assert _hashes(twin) == _hashes(first), (
        f"settings: {difference} changed the networks. The settings that differ are {names}."
    )


def _check_changed_setting(trial, first, name):
    twin = _twin(trial, **{name: CHANGES[name]})
    told = _lines_about(twin, name)
    if _hashes(twin) == _hashes(first):
        is_excused = told or (name == "move_bonus" and not _has_a_move(first))
        assert is_excused, f"settings: {name}={CHANGES[name]} changed nothing, and nobody was told."
    else:
        denials = [line for line in told if "no effect" in line]
        assert not denials, f"settings: {name} changed the run, though her said {denials[0]!r}"


def _has_a_move(run):
    """The bonus is for moves beyond the measured `min_move`, and slow logs may have none."""
    moves = np.array([row.stored_next_state - row.stored_state for row in run.notes.sampled])
    least_moves = np.linalg.norm(moves[:, ACHIEVED] / run.facts["scales"]["min_move"], axis=1)
    return (least_moves > 1).mean() > 0.1


def _lines_about(run, name):
    flag = "--" + name.replace("_", "-")
    return [line for line in run.told if flag in line]


def _check_refusal(trial):
    """Trained networks have no weights for other inputs, so these cannot be honoured."""
    try:
        trial.new_warm_run().train()
    except her.InputError:
        return
    raise AssertionError(f"settings: a warm start ignored the {trial.draw.use.warm_change}.")
