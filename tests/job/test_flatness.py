"""A run that does not learn says what its log shows."""

import pandas as pd
import pytest
from committed_studies import RESULTS
from support import tiny_flags

from her.job.flatness import why_flat


def rows_of(rates, at_any_step=None, moved=0.5):
    return [
        {
            "episodes": 100 * epoch,
            "updates": 2000 * epoch,
            "success_rate": rate,
            "success_any": at_any_step or rate,
            "goal_moved_rate": moved,
        }
        for epoch, rate in enumerate(rates, start=1)
    ]


def first_word(rows):
    words = ((n, why_flat(rows[:n], n == len(rows))) for n in range(1, len(rows) + 1))
    return next(((n, word) for n, word in words if word), None)


@pytest.mark.parametrize(
    ("rows", "epoch", "text"),
    [
        (rows_of([0.1] * 20, moved=0), 5, "has not moved in any of 500"),
        (rows_of([0.1] * 20, 0.9), 10, "90% of the evaluation episodes reach the goal"),
        (rows_of([0.1] * 4, 0.9), 4, "but 10% end there"),
        (rows_of([0.1, 0.05] * 10), 20, "was 10% after the first epoch and is 5% now"),
    ],
)
def test_each_cause_is_named_once_there_is_evidence(rows, epoch, text):
    said_at, word = first_word(rows)
    assert (said_at, text in word) == (epoch, True)


def test_runs_that_learn_hear_nothing():
    assert first_word(rows_of([0.05] * 30 + [0.3])) is None
    assert first_word(rows_of([1.0] * 5)) is None
    for run in ("reference/push", "sum_vs_mean_reach/sgd-8-mean/seed4"):  # late, and overshooting
        log = pd.read_csv(RESULTS / run / "progress.csv")
        assert first_word(log.to_dict("records")) is None


def test_it_is_said_once_a_job(cli, monkeypatch):
    monkeypatch.setattr("her.job.run.why_flat", lambda rows, *_: f"flat for {len(rows)}")
    status, _, err = cli("train", *tiny_flags())
    assert (status, err.count("flat for"), "warning: flat for 1" in err) == (0, 1, True)
