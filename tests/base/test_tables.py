"""Text and tables of goals, as people save them."""

from pathlib import Path

import numpy as np
import pytest

from her import InputError
from her.base.files import read_text
from her.base.tables import read_goals

GOALS = [[0.5, -1.25], [3, 0.004]]
MINUS = "\N{MINUS SIGN}"


def saved(content):
    Path("f.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return Path("f.csv")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_even_a_short_text_is_read_as_it_was_typed(encoding):
    texts = ["", "1", "°", "ÀÉÎÕÜ", "µ “x” €5", "# coding: utf-8\né", "seed = 1  # Größe\n"]
    texts += ["# coding: cp1252\né"]
    if encoding != "cp1252":
        texts += [f"{MINUS}0.5,1\n", f"goal_0,goal_1\n{MINUS}0.5,{MINUS}1.25\n", "基线"]
    for text in texts:
        assert read_text(saved(text.replace("\n", "\r\n").encode(encoding))) == text


@pytest.mark.parametrize("content", [bytes(range(256)), b"PK\x03\x04\0\0"])
def test_a_binary_file_is_refused(content):
    with pytest.raises(InputError, match=r"f\.csv is not text"):
        read_text(saved(content))


@pytest.mark.parametrize(
    "text",
    [
        "0.5,-1.25\n3,0.004",
        "x, y\n0.5, -1.25\n\n3, 4e-3\n,\n",
        "Goals of run 3\n\nx;y\n0,5;-1,25\n3;0,004\n",
        "Y,X\n-1.25,0.5\n0.004,3\n",
        "2024 goals\n0.5\t-1.25\t\n3\t0.004\t\n",
        "# x y\n  0.5   -1.25  # near\n  3.0    0.004\n",
        f"0,5 {MINUS}1,25\n3 0,004\n",
        '"0,5","-1,25"\n"3","0,004"\n',
        ",0,1\n0,0.5,-1.25\n1,3,0.004\n",
        ",x,y\n0,0.5,-1.25\n1,3,0.004\n",
        ";;\n;0.5;-1.25\n;3;0.004\n",
        "seed,goal_1,goal_0,success\n7,-1.25,0.5,True\n8,0.004,3,False\n",
        'From goal_0 on\nGoal 0;Goal 1;note\n0,5;-1,25;"two\nlines"\n3;0,004;\n',
        "# seed goal_0 goal_1\n7 0.5 -1.25\n8 3 0.004\n",
        "x,y,note\n0.5,-1.25,near\n3,0.004,\n",
        "near,0.5,-1.25\nfar away,3,0.004\n",
        "Index,left,right\n1,0.5,-1.25\n2,3,0.004\n",
        "id,x,y\n1,0.5,-1.25\n2,3,0.004\n",
        "name;left;right\nfirst one;0,5;-1,25\nsecond;3;0,004\n",
    ],
)
def test_goals_load_however_they_were_saved(text):
    np.testing.assert_array_equal(read_goals(saved(text), 2)[0], GOALS)


def test_goals_and_their_seeds_come_back_exactly():
    goals, seeds = np.random.default_rng(0).normal(size=(3, 12)), [0, 7, 2**32 - 1]
    header = ["seed", *(f"goal_{entry}" for entry in range(12)), "success"]
    rows = [[seed, *goal, 1] for seed, goal in zip(seeds, goals.tolist(), strict=True)]
    read = read_goals(saved("\n".join(",".join(map(str, row)) for row in [header, *rows])), 12)
    assert (read[0].tolist(), read[1]) == (goals.tolist(), seeds)
    assert read_goals(saved("1,2\n"), 2)[1] is None


def test_a_goal_of_one_number_may_have_a_decimal_comma():
    assert read_goals(saved("x\n0,5\n2\n"), 1)[0].tolist() == [[0.5], [2]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1;2\n1,250;3\n", "line 2: column_1 is '1,250', which could have a decimal mark"),
        ("0,5;2\n1.250;3\n", "line 2: column_1 is '1.250', which could have a decimal mark"),
        ("x,y\n\n1,2\n1,2,3\n", "line 4: 3 cells in 2 columns"),
        ("1,0.5,2\n2,3,4\n", "Name the goal's columns goal_0 to goal_1 in a header"),
        ("name,x,y\na,1,2\nb,3,4\nTotal,4,6\n", "line 4: name is 'Total', which marks a summary"),
        ("id,x\n1,0.5\n", "(x), but a goal has 2"),
        ("x,y,z\n1,2,3\n", "(x, y, z), but a goal has 2"),
        ("seed,goal_0,goal_1\n7,1,2\n,1,2\n", "line 3: seed is '', which is not a whole"),
        ("seed,x,y\n7.5,1,2\n", "line 2: seed is '7.5'"),
        ("seed,x,y\n1.23457E+09,1,2\n", "line 2: seed is '1.23457E+09'"),
        ("seed,x,y\n4294967296,1,2\n", "from 0 to 4294967295"),
        ("0,5,1,5\n", "has 4 column(s) of numbers"),
        ("1\n1,2\n", "line 1: column_2 is ''"),
        ("1,2\n,2\n", "line 2: column_1 is '', which is not a finite"),
        ("O.5,2\n1,2\n", "line 1: column_1 is 'O.5'"),
        ("nan,nan\n1,2\n", "line 1: column_1 is 'nan'"),
        ("1,2\n1,1e999\n", "line 2: column_2 is '1e999', which is not a finite"),
        ("[1, 2]\n[3, 4]\n", "no row of 2 plain number(s)"),
        ("0,1\n0.5,0.25\n", "line 1: 0, 1 could be a header or a goal"),
        ('goal_0,goal_1,note\n1,2,"a\nb"\n1,inf,\n', "line 4: goal_1 is 'inf'"),
        ("goal_0,goal_1,goal_2\n1,2,3\n", "goal_2), but a goal has 2"),
        ("goal_0,goal_1\n", "no row"),
        ("", "no row"),
        ('1,2\n"3,4\n', "not valid CSV"),
    ],
)
def test_a_doubtful_goal_is_refused_with_its_line(text, message):
    with pytest.raises(InputError) as refused:
        read_goals(saved(text), 2)
    assert message in str(refused.value)
