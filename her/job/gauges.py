"""What moves while a run trains: a bar in a terminal, and a bar and a curve in a notebook."""

import html
import io
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from her.base.callers import caller
from her.store.log import Row
from mpi_utils.launcher import detect_launch

if TYPE_CHECKING:
    from rich.progress import Progress

_RATES = ["success_rate", "train_success_rate"]
_SECONDS_BETWEEN_BARS = 0.2
_SECONDS_BETWEEN_CURVES = 2.0  # Drawing one takes about a tenth of a second.


class Gauge:
    """This one shows nothing."""

    shows_epochs = False

    def show_progress(self, fraction: float, text: str) -> None:
        pass

    def show_log(self, rows: Sequence[Row]) -> None:
        pass


class _Terminal(Gauge):
    def __init__(self, bar: "Progress") -> None:
        self._bar = bar
        self._id = bar.add_task("", total=1.0)

    def show_progress(self, fraction: float, text: str) -> None:
        self._bar.update(self._id, completed=fraction, description=text, refresh=True)


class _Notebook(Gauge):
    """It redraws two outputs in place, and needs no widgets."""

    shows_epochs = True

    def __init__(self) -> None:
        self._handles: dict[str, Any] = {}
        self._due_at = {"bar": 0.0, "curve": 0.0}
        self._progress: tuple[float, str] | None = None
        self._rows: Sequence[Row] = ()

    def show_progress(self, fraction: float, text: str) -> None:
        self._progress = fraction, text
        if time.monotonic() >= self._due_at["bar"]:
            self._draw_bar()

    def show_log(self, rows: Sequence[Row]) -> None:
        self._rows = rows
        if time.monotonic() >= self._due_at["curve"]:
            self._draw_curve()

    def finish(self) -> None:
        self._draw_bar()
        self._draw_curve()

    def _draw_bar(self) -> None:
        if self._progress:
            fraction, text = self._progress
            bar = f'<progress value="{fraction:.3f}"></progress> {html.escape(text)}'
            self._display("bar", {"text/html": bar, "text/plain": text}, _SECONDS_BETWEEN_BARS)

    def _draw_curve(self) -> None:
        if self._rows:
            picture = {"image/png": _curve_of(self._rows), "text/plain": "The learning curve"}
            self._display("curve", picture, _SECONDS_BETWEEN_CURVES)

    def _display(self, name: str, content: dict[str, Any], pause: float) -> None:
        from IPython.display import display

        if name in self._handles:
            self._handles[name].update(content, raw=True)
        else:
            self._handles[name] = display(content, raw=True, display_id=True)  # type: ignore[no-untyped-call]
        self._due_at[name] = time.monotonic() + pause


def _curve_of(rows: Sequence[Row]) -> bytes:
    from matplotlib.figure import Figure

    x = "env_steps" if rows[-1]["env_steps"] else "updates"
    logged = [name for name in _RATES if name in rows[-1]]
    figure = Figure(figsize=(5, 2.5), layout="constrained")
    axes = figure.subplots()
    for name in logged or ["critic_loss"]:
        having = [row for row in rows if name in row]
        axes.plot([row[x] for row in having], [row[name] for row in having], ".-", label=name)
    for row, following in pairwise(rows):
        if row.get("stage") != following.get("stage"):
            axes.axvline(row[x], color="grey", linestyle=":")
    axes.set(xlabel=x, xlim=(0, None), ylim=(-0.02, 1.02) if logged else None)
    axes.legend(fontsize=8)
    file = io.BytesIO()
    figure.savefig(file, format="png")
    return file.getvalue()


@contextmanager
def gauge() -> Iterator[Gauge]:
    """The one that suits the place where the program runs."""
    # Open MPI hands its ranks a terminal even where mpirun itself writes to a file.
    if caller().is_quiet or detect_launch():
        yield Gauge()
    elif _is_in_a_notebook():
        notebook = _Notebook()
        yield notebook
        notebook.finish()
    elif sys.stdout.isatty():
        from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

        columns = (BarColumn(), TaskProgressColumn(), TextColumn("{task.description}"))
        with Progress(*columns, auto_refresh=False, transient=True) as bar:
            yield _Terminal(bar)
    else:
        yield Gauge()


def _is_in_a_notebook() -> bool:
    ipython: Any = sys.modules.get("IPython")
    return hasattr(ipython and ipython.get_ipython(), "kernel")
