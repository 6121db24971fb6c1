"""Writes reference/settings.md from the declarations of the settings. `make docs` runs it."""

from itertools import groupby
from pathlib import Path

from her.cli.flags import default_of, how_to_read
from her.config.fields import about, flag_name
from her.config.settings import DERIVED, FIELDS

PAGE = Path(__file__).parent / "reference/settings.md"
_INTRODUCTION = """# Settings

<!-- docs/settings_page.py writes this page from her/config/settings.py. -->

Each setting is a flag of `her train`, a key in [a config file](../guides/running.md#settings) or a
study, and a keyword argument of `her.Config`, where it has underscores. `her train --help-all`
prints the same list. A switch such as `--exact` is turned off by `--no-exact`.

The defaults are those of the paper, and [a preset](presets.md) changes some of them. For a setting
that is marked ¹, `auto` is [derived from the task](presets.md#what-it-derives-from-the-task). Other
pages explain [the algorithm](algorithm.md), [the units](task-contract.md#units) and
[the additions](presets.md#additions-for-any-task) in full.
"""


def _row(name: str) -> str:
    field = FIELDS[name]
    flags = ", ".join(f"`{flag_name(one)}`" for one in (name, *about(field).aliases))
    values = how_to_read(field).get("metavar", "switch").replace("|", " or ")
    limits = [f"{words} {limit:,}" for words, limit in about(field).limits]
    cells = [flags + " ¹" * (name in DERIVED), ", ".join([values, *limits]), default_of(field)]
    return f"| {' | '.join(cells)} | {about(field).help} |\n"


def settings_page() -> str:
    page = _INTRODUCTION
    for title, names in groupby(FIELDS, lambda name: about(FIELDS[name]).group):
        page += f"\n## {title}\n\n| flag | values | default | meaning |\n|---|---|---|---|\n"
        page += "".join(map(_row, names))
    return page


if __name__ == "__main__":
    PAGE.write_text(settings_page(), "utf-8")
