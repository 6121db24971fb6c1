"""Reads what experiments/benchmarks/run.py printed."""

import re
from pathlib import Path

import her
from tables.logs import existing


class Benchmark:
    """The output is sections between blank lines. Each has a heading, and then labelled lines."""

    def __init__(self, file: Path) -> None:
        self.file = file
        self.sections = existing(file).read_text("utf-8").split("\n\n")

    def lines(self, heading: str, label: str) -> list[str]:
        """What follows the label in each of its lines, under the heading that begins so."""
        pattern = rf"^ +{re.escape(label)} +(?=[\d\[])(.*)"
        for section in self.sections:
            found = re.findall(pattern, section, re.MULTILINE)
            if section.startswith(heading) and found:
                return found
        raise her.InputError(f"{self.file} has no line {label!r} under {heading!r}.")

    def figures(self, heading: str, label: str) -> list[float]:
        return _numbers(self.lines(heading, label)[0])

    def median(self, heading: str, label: str) -> float:
        return self.figures(heading, label)[0]

    def all_medians(self, heading: str, label: str) -> list[float]:
        return [_numbers(line)[0] for line in self.lines(heading, label)]


def _numbers(text: str) -> list[float]:
    return [float(number) for number in re.findall(r"\d+(?:\.\d+)?", text)]
