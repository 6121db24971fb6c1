"""`her eval --sweep`, and the numbers of `info` in `--csv`."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import tiny

import her

GRID = {"label": ["a $b$", "=1+1"], "weight": [1, 2.5, 40]}


@pytest.fixture(scope="module")
def evaluate(tmp_path_factory):
    config = tiny(env_name="remembering:Weighed-v0", run_dir=tmp_path_factory.mktemp("run"))
    return "eval", her.train(config), "--allow-import", "--episodes", 5


def test_each_cell_is_an_evaluation_with_its_options_on_the_same_seeds(cli, evaluate):
    status, printed, _ = cli(*evaluate, "--sweep", json.dumps(GRID), "--json", "--csv", "rows.csv")
    cells = json.loads(printed)["cells"]
    assert (status, len(cells)) == (0, 6)
    for cell in cells[2:4]:
        alone = json.loads(
            cli(*evaluate, "--env-kwargs", json.dumps(cell.pop("options")), "--json")[1]
        )
        assert cell == {name: alone[name] for name in cell}
    rows = pd.read_csv("rows.csv")
    assert (rows["option_weight"] == rows["info_weight"]).all()
    assert rows["seed"].tolist() == rows["seed"][:5].tolist() * 6
    assert set(rows["option_label"]) == {'"a $b$"', '"=1+1"'}


def test_the_table_and_the_heat_map_have_each_cell_in_its_place(cli, evaluate, monkeypatch):
    rates = iter([0.0, 0.2, 0.4, 0.6, 0.8, 1.0])
    monkeypatch.setattr("her.training.evaluation.means_of", lambda _: {"success_rate": next(rates)})
    monkeypatch.setattr(
        "her.analysis.plotting.save_figure", lambda figure, _: figures.append(figure)
    )
    figures = []
    lines = cli(*evaluate, "--sweep", json.dumps(GRID), "--figure", "map.png")[1].splitlines()
    assert lines[1].split() == ["label", "weight=1", "weight=2.5", "weight=40"]
    assert lines[3].split() == ['"=1+1"', "0.600", "0.800", "1.000"]
    axes = figures[0].axes[0]
    assert axes.images[0].get_array().tolist() == [[0.0, 0.2, 0.4], [0.6, 0.8, 1.0]]
    label = axes.get_yticklabels()[0]
    assert (label.get_text(), label.get_parse_math()) == ('"a $b$"', False)


def test_one_option_gives_one_row(cli, evaluate):
    status, printed, _ = cli(*evaluate, "--sweep", '{"weight": [1, 2]}', "--figure", "map.svg")
    assert (status, len(printed.splitlines())) == (0, 3)
    assert Path("map.svg").stat().st_size


def test_the_csv_has_the_numbers_of_each_episodes_info_and_still_replays(cli, evaluate):
    assert cli(*evaluate, "--csv", "rows.csv")[0] == 0
    rows = pd.read_csv("rows.csv")
    drawn = [np.random.default_rng(seed).uniform(1, 2) for seed in rows["seed"]]
    assert (
        rows["info_weight"].tolist() == rows["reset_info_weight"].tolist() == pytest.approx(drawn)
    )
    expected = {"reset_info_grip_1": 0.5, "info_late": 8.5, "info_late_final": 15}
    assert rows.loc[0, [*expected]].to_dict() == expected
    assert cli(*evaluate, "--goals", "rows.csv", "--csv", "again.csv")[0] == 0
    assert Path("again.csv").read_text() == Path("rows.csv").read_text()


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--sweep", "{}"], "names no option"),
        (["--sweep", '{"weight": 1}'], "list of values for 'weight'"),
        (["--sweep", '{"weight": []}'], "list of values for 'weight'"),
        (["--sweep", '{"weight": [1, 1]}'], "twice"),
        (["--sweep", '{"weight": [1, -1]}'], 'cell {"weight": -1}'),
        (["--sweep", '{"wieght": [1]}'], "wieght"),
        (["--sweep", json.dumps({name: [*range(10)] for name in "abcdefg"})], "10,000,000 cells"),
        (["--sweep", '{"weight": [1]}', "--env-kwargs", '{"weight": 2}'], "Drop it from one"),
        (["--sweep", '{"weight": [1]}', "--record", "demos.npz"], "for one task"),
        (["--figure", "map.png"], "needs --sweep"),
    ],
)
def test_a_wrong_sweep_is_refused_and_writes_nothing(refusal, evaluate, flags, words):
    assert words in refusal(*evaluate, *flags, "--csv", "rows.csv")
    assert not [*Path().iterdir()]
