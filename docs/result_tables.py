"""Rewrites the manual's tables of results from the committed logs. `make docs` runs it.

In a page, a table stands between `<!-- generated: NAME -->` and `<!-- end -->`. NAME is its module
and its function in experiments/tables.
"""

import re
import sys
from collections.abc import Sequence
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "experiments"))
from tables.logs import COMMITTED
from tables.pages import PAGES, Table

ROOT = Path(__file__).resolve().parents[1]
_REGION = re.compile(r"<!-- generated: (\S+) -->.*?<!-- end -->", re.DOTALL)


def with_tables(text: str, tables: Sequence[Table], folder: Path) -> str:
    by_name = {f"{table.__module__}.{table.__name__}": table for table in tables}
    marked = _REGION.findall(text)
    if sorted(marked) != sorted(by_name):
        raise ValueError(f"The page marks {marked}, but its tables are {list(by_name)}.")

    def region(match: re.Match[str]) -> str:
        return f"<!-- generated: {match[1]} -->\n\n{by_name[match[1]](folder)}\n\n<!-- end -->"

    return _REGION.sub(region, text)


def current(page: str) -> str:
    """The page as the logs would have it."""
    return with_tables((ROOT / page).read_text("utf-8"), PAGES[page], COMMITTED)


if __name__ == "__main__":
    for page in PAGES:
        (ROOT / page).write_text(current(page), "utf-8")
