"""The runs and tables behind docs/results/scaling.md: the fast preset on Push, with 1 to 8 workers.

    python experiments/scaling.py run [FOLDER] [--seeds 11 12]
    python experiments/scaling.py report [FOLDER]

Each run takes one rank, and stops at its first test with 90% success.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from tabulate import tabulate

import her
from her.analysis.measures import first_success

WORKERS = (1, 2, 4, 8)
LEVEL = 0.9
# An Allreduce with its wait for the slower rank, as measured in results/fast/push on 2 ranks.
ALLREDUCE_SECONDS = 0.5e-3


def run(folder: Path, seeds: list[int]) -> None:
    for seed in seeds:
        for workers in WORKERS:
            run_dir = folder / f"workers={workers}" / f"seed{seed}"
            if (run_dir / "progress.csv").exists() and _is_solved(her.load_runs(run_dir)):
                continue
            config = her.Config.from_preset(
                "fast",
                env_name="FetchPush-v4",
                seed=seed,
                num_workers=workers,
                n_cycles=10 if workers > 2 else 20,
                total_steps=100_000,
                run_dir=run_dir,
                resume_if_exists=True,
            )
            her.train(config, on_epoch=lambda row: row["success_rate"] >= LEVEL)


def report(folder: Path) -> None:
    table = her.load_runs(folder)
    by_workers = {workers: table[table["num_workers"] == workers] for workers in WORKERS}
    steps, updates = (
        {workers: _to_solve(runs, x) for workers, runs in by_workers.items()}
        for x in ("env_steps", "updates")
    )
    cycle = {workers: _seconds_a_cycle(runs) for workers, runs in by_workers.items()}
    measured = [
        [
            workers,
            ", ".join(f"{one / 1000:g}" for one in steps[workers]),
            *(np.median(one[workers]) for one in (steps, updates)),
            *(1000 * seconds for seconds in cycle[workers]),
        ]
        for workers in WORKERS
    ]
    headers = ["workers", "thousand steps", "median", "updates", "collect, ms", "update, ms"]
    print(tabulate(measured, headers, "github", floatfmt=",.0f"))

    n_batches = int(table["n_batches"].iloc[0])

    def estimate(workers: int, ranks: int) -> float:
        """A rank pays what its share of the workers cost alone, and an Allreduce's log2 rounds."""
        reduce = n_batches * ALLREDUCE_SECONDS * np.log2(ranks)
        cycles = np.median(updates[workers]) / n_batches
        return float(cycles * (sum(cycle[workers // ranks]) + reduce))

    rows = [[w, *(estimate(w, r) if r <= w else None for r in WORKERS)] for w in WORKERS]
    print("\nEstimated seconds to success, without tests:\n")
    print(tabulate(rows, ["workers", *(f"on {r}" for r in WORKERS)], "github", floatfmt=".0f"))


def _is_solved(log: pd.DataFrame) -> bool:
    return bool(log["success_rate"].max() >= LEVEL)


def _to_solve(runs: pd.DataFrame, x: str) -> list[float]:
    return [first_success(log, LEVEL, x) for _, log in runs.groupby("seed")]


def _seconds_a_cycle(runs: pd.DataFrame) -> tuple[float, float]:
    """Collecting and updating, as medians over all epochs."""
    collect, update = (runs[f"time_{phase}"] / runs["n_cycles"] for phase in ("collect", "update"))
    return collect.median(), update.median()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["run", "report"])
    parser.add_argument("folder", nargs="?", type=Path, default=Path("runs/scaling"))
    parser.add_argument("--seeds", nargs="+", type=int, default=[11, 12, 13, 14, 15])
    arguments = parser.parse_args()
    if arguments.action == "run":
        run(arguments.folder, arguments.seeds)
    else:
        report(arguments.folder)


if __name__ == "__main__":
    main()
