"""Prints the tables of a page of results, from your own runs or from the committed logs.

python experiments/tables/show.py tuned runs
"""

import argparse
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from tables.logs import COMMITTED
from tables.pages import RESULTS, show


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("page", choices=RESULTS)
    parser.add_argument(
        "folder",
        nargs="?",
        type=Path,
        default=COMMITTED,
        help="the one above the studies' own, such as runs (default: experiments/results)",
    )
    arguments = parser.parse_args()
    return 0 if show(arguments.page, arguments.folder) else 1


if __name__ == "__main__":
    sys.exit(main())
