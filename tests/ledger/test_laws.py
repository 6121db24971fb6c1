import pytest

from ledger.draws import TASK_OPTIONS, USE_OPTIONS, draw
from ledger.laws import LAWS
from ledger.trial import Trial

QUICK_SAMPLE = [*range(60), 63, 64, 68, 173]
A_Q_NETWORK_WITH_KEYS_STARTS_FROM_ITS_FILE = 1519


@pytest.mark.parametrize("seed", [*QUICK_SAMPLE, A_Q_NETWORK_WITH_KEYS_STARTS_FROM_ITS_FILE])
def test_the_laws_hold(seed, tmp_path):
    trial = Trial(draw(seed), tmp_path)
    print(trial.draw)  # pytest shows it if a law fails.
    for check in LAWS.values():
        check(trial)


def _values_missed_by(seeds):
    draws = [draw(seed) for seed in seeds]
    drawn = {pair for one in draws for pair in (vars(one.kind) | vars(one.use)).items()}
    options = TASK_OPTIONS | USE_OPTIONS
    return {(name, value) for name in options for value in options[name]} - drawn


def test_the_quick_sample_has_every_value_but_some_changed_settings():
    assert {name for name, _ in _values_missed_by(QUICK_SAMPLE)} <= {"changed_setting"}


def test_a_wide_sample_has_every_value_of_every_option():
    assert not _values_missed_by(range(1000))
