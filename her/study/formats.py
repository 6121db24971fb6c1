"""A table as Markdown, LaTeX or CSV, in which users' text stays text and stays as typed."""

import re
from collections.abc import Callable

import pandas as pd

Escape = Callable[[str], str]

_USERS_COLUMNS = ("task", "tasks", "condition", "conditions", "minus", "cause", "value")
# pandas leaves several of these unescaped, and LaTeX would then print another sign or fail.
_LATEX = {
    **{character: f"\\{character}" for character in "#$%&_{}"},
    # Without braces, the \\ that ends the row before would take these two as its argument.
    "[": "{[}",
    "*": "{*}",
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    "'": r"\textquotesingle{}",
    '"': r'\texttt{"}',
}


def on_one_line(text: str) -> str:
    return " ".join(text.splitlines())


def for_markdown(text: str) -> str:
    # An underscore inside a word has no meaning, and most settings have one.
    return re.sub(r"[\\`*\[\]<>|$&~#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", on_one_line(text))


def piped_table(table: pd.DataFrame, escape: Escape) -> str:
    safe = _escaped(table, escape)
    return str(safe.to_markdown(index=False, tablefmt="github", disable_numparse=True))


def latex_table(table: pd.DataFrame) -> bytes:
    return str(_escaped(table, _for_latex).to_latex(index=False)).encode()


def csv_table(table: pd.DataFrame) -> bytes:
    safe = _escaped(table, _for_spreadsheets)
    text: str = safe.to_csv(index=False, float_format="%.10g", lineterminator="\n")
    encoding = "utf-8" if text.isascii() else "utf-8-sig"  # Excel needs the byte order mark.
    return text.encode(encoding)


def _for_latex(text: str) -> str:
    escaped = on_one_line(text).translate(str.maketrans(_LATEX))
    return re.sub(r"([-,])(?=\1)", r"\1{}", escaped)  # LaTeX would join -- or ,, into one sign.


def _for_spreadsheets(text: str) -> str:
    """Prefix an apostrophe to text that a spreadsheet would run as a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def _escaped(table: pd.DataFrame, escape: Escape) -> pd.DataFrame:
    columns = {name: table[name].map(escape) for name in table.filter(_USERS_COLUMNS)}
    return table.assign(**columns)
