"""The table of docs/results/ideas.md."""

from pathlib import Path

from tables.cells import listed, table
from tables.logs import results_of

NAMES = {
    "tuned": "the baseline",
    "MetricResidual": "metric residual critic",
    "Contrastive": "contrastive RL",
}


def push(folder: Path) -> str:
    results = results_of("ideas", folder)
    assert results.study.budget
    rows = [
        [NAMES.get(name, name), listed(runs["final"], ".2f"), f"{runs['area'].mean():.3f}"]
        for name, runs in results.runs.groupby("condition", sort=False)
    ]
    success = f"success at {results.study.budget.amount:,} steps, by seed"
    return table(["", success, "mean area under the curve"], rows)


TABLES = [push]
