"""The script that compares Adam's steps under the sum and the mean."""

import io
import runpy

import numpy as np
import pandas as pd
import pytest
import torch
from support import ROOT

SCRIPT = ROOT / "experiments/sum_vs_mean/adam_steps.py"


def test_the_gaps_are_those_between_two_real_steps_of_adam():
    gradient, steps = torch.tensor([0, 1e-9, 1e-8, 1], dtype=torch.float64), []
    for divisor in (1, 4):
        weights = torch.zeros_like(gradient, requires_grad=True)
        weights.grad = gradient / divisor
        torch.optim.Adam([weights], eps=1e-8).step()
        steps.append(weights.detach().numpy())
    summed, averaged = steps
    live, median, _, whole = runpy.run_path(SCRIPT)["gaps"](*[gradient.numpy()] * 2, 1e-8, 4)
    assert live == 0.75
    assert median == pytest.approx(1 - averaged[2] / summed[2])
    assert whole == pytest.approx(np.linalg.norm(summed - averaged) / np.linalg.norm(summed))


@pytest.mark.slow
def test_it_prints_a_row_for_each_epoch_and_network(monkeypatch, capsys):
    flags = ["run", "--env-name", "FetchReach-v4", "--epochs", "2", "--n-cycles", "1"]
    monkeypatch.setattr("sys.argv", ["adam_steps.py", *flags])
    runpy.run_path(SCRIPT, run_name="__main__")
    table = pd.read_csv(io.StringIO(capsys.readouterr().out))
    assert table["updates"].tolist() == [40, 40, 80, 80]
    assert table["network"].tolist() == ["actor", "critic"] * 2
    assert table["gap_of_whole_step"].between(0, 0.5, inclusive="neither").all()
