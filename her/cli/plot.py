"""Draw learning curves from run folders, or folders of them."""

import argparse

from her.base.files import user_path
from her.store.outputs import require_harmless

_X_AXES = ("steps", "updates", "time")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", metavar="PATH")
    parser.add_argument("-o", "--output", required=True, metavar="FILE", help=".png, .pdf or .svg")
    parser.add_argument("-x", "--x", choices=_X_AXES, default="steps", help="(default: steps)")
    parser.add_argument(
        "-y", "--y", default="success_rate", metavar="COLUMN", help="(default: success_rate)"
    )


def run(arguments: argparse.Namespace) -> int:
    from her.analysis.loading import load_runs
    from her.analysis.plotting import plot_curves, save_figure

    require_harmless(arguments.output, arguments.paths)
    figure = plot_curves(load_runs(arguments.paths), arguments.x, arguments.y)
    save_figure(figure, user_path(arguments.output))
    print(f"Wrote {arguments.output}")
    return 0
