"""Which page has which tables."""

from collections.abc import Callable, Sequence
from pathlib import Path

import her
from tables import (
    costs,
    fast,
    headline,
    ideas,
    memory,
    offline,
    race,
    reference,
    speed,
    sum_or_mean,
    tuned,
    wider,
)

Table = Callable[[Path], str]
RESULTS: dict[str, Sequence[Table]] = {
    "sum-vs-mean": sum_or_mean.TABLES,
    "tuned": tuned.TABLES,
    "memory": memory.TABLES,
    "fast": fast.TABLES,
    "reference": reference.TABLES,
    "wider": wider.TABLES,
    "offline": offline.TABLES,
    "ideas": ideas.TABLES,
    "peers": race.TABLES,
    "speed": speed.TABLES,
}
PAGES: dict[str, Sequence[Table]] = {
    "README.md": headline.TABLES,
    "experiments/README.md": costs.TABLES,
    **{f"docs/results/{name}.md": tables for name, tables in RESULTS.items()},
}


def show(page: str, folder: Path) -> bool:
    """Print the tables that the folder has the runs for, and return whether there were any."""
    has_any = False
    for table in RESULTS[page]:
        print(f"\n## {table.__name__.replace('_', ' ')}\n")
        try:
            print(table(folder))
            has_any = True
        except her.InputError as error:
            print(f"Left out. {error}")
    return has_any
