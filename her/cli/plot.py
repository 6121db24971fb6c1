"""Plot learning curves."""

import argparse

from her.base.files import user_path
from her.store.outputs import require_harmless

_X_AXES = ("steps", "updates", "time")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", metavar="PATH", help="Run folders, or folders of them.")
    parser.add_argument(
        "-o", "--output", required=True, metavar="FILE", help="A .png, .pdf or .svg."
    )
    parser.add_argument("-x", "--x", choices=_X_AXES, default="steps", help="The default is steps.")
    parser.add_argument(
        "-y", "--y", default="success_rate", metavar="COLUMN", help="The default is success_rate."
    )
    look = parser.add_argument_group("Appearance", argument_default=argparse.SUPPRESS)
    look.add_argument(
        "--label",
        dest="labels",
        nargs=2,
        action="append",
        metavar=("CONDITION", "TEXT"),
        help="Set a condition's label. Repeat the flag for others.",
    )
    look.add_argument(
        "--color",
        dest="colors",
        nargs=2,
        action="append",
        metavar=("CONDITION", "COLOUR"),
        help="Set a condition's color. Repeat the flag for others.",
    )
    look.add_argument(
        "--order", nargs="+", metavar="CONDITION", help="List these conditions first."
    )
    look.add_argument("--size", nargs=2, metavar=("WIDTH", "HEIGHT"), help="The size in inches.")
    look.add_argument("--smooth", metavar="N", help="Average each run over N epochs.")
    look.add_argument(
        "--band", metavar="error|range|none", help="The default is the standard error."
    )
    switch = argparse.BooleanOptionalAction
    look.add_argument("--each-run", action=switch, help="Show each run as a faint line.")
    look.add_argument("--caption", action=switch, help="Explain the lines in the legend.")


def run(arguments: argparse.Namespace) -> int:
    from her.analysis.loading import load_runs
    from her.analysis.plotting import names_in, panels_of, plot_panels, save_figure
    from her.analysis.style import Style

    options = {name: value for name, value in vars(arguments).items() if name in Style.model_fields}
    for name in ("labels", "colors"):
        if name in options:
            options[name] = dict(options[name])  # The flags give a list of pairs.
    require_harmless(arguments.output, arguments.paths)
    table = load_runs(arguments.paths)
    panels = panels_of(table, arguments.x, arguments.y)
    style = Style.of(options, names_in(panels))
    figure = plot_panels(panels, style)
    save_figure(figure, user_path(arguments.output))
    print(f"Wrote {arguments.output}")
    return 0
