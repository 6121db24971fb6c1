"""Prints, for each folder of seeds, the steps, updates and seconds that each took to succeed.

python experiments/presets/steps_to_success.py experiments/results/fast/push [--level 0.9]
"""

import argparse
import math

import numpy as np

import her
from her.analysis.measures import first_success


def shown(value: float, unit: float = 1) -> str:
    return "never" if math.isinf(value) else f"{value / unit:.4g}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+")
    parser.add_argument("--level", type=float, default=0.9, help="success rate (default: 0.9)")
    arguments = parser.parse_args()
    print("| runs | thousand steps, by seed | median | thousand updates | seconds | at the end |")
    print("|---|---|---|---|---|---|")
    for folder in arguments.folders:
        logs = [log for _, log in her.load_runs(folder).groupby(["seed", "run"])]
        steps, updates, seconds = (
            [first_success(log, arguments.level, column) for log in logs]
            for column in ("env_steps", "updates", "wall_time")
        )
        cells = [
            folder.rstrip("/").rpartition("/")[2],
            ", ".join(shown(one, 1000) for one in steps),
            shown(float(np.median(steps)), 1000),
            shown(float(np.median(updates)), 1000),
            shown(float(np.round(np.median(seconds)))),
            f"{np.mean([log['success_rate'].iloc[-1] for log in logs]):.2f}",
        ]
        print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
