"""The studies that the repository ships, with their logs."""

from support import ROOT

from her.study.file import read_study
from her.study.results import Results

STUDIES = ROOT / "experiments/studies"
RESULTS = ROOT / "experiments/results"


def results_of(name):
    return Results.load(read_study(STUDIES / f"{name}.toml"), RESULTS / name)
