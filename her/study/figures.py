"""The figures of a study's report."""

import pandas as pd
from matplotlib.figure import Figure

from her.analysis.drawing import Panel
from her.analysis.plotting import plot_panels
from her.study.results import Results

_DIAGNOSTICS = ["goal_moved_rate", "goal_unreached_rate"] + [
    f"{network}_{metric}"
    for metric in ("grad_norm", "step_size", "eps_share")
    for network in ("actor", "critic")
]


def figures_of(results: Results) -> dict[str, Figure]:
    by_panel: dict[str, dict[str, pd.DataFrame]] = {}
    logs = dict(list(results.logs.groupby("condition")))
    for condition in results.study.conditions:
        if condition.name in logs:
            by_panel.setdefault(condition.panel, {})[condition.line] = logs[condition.name]

    style = results.study.style
    figures = {
        name: plot_panels([Panel(one, x, "success_rate", by_panel[one]) for one in by_panel], style)
        for name, x in (("steps", "env_steps"), ("updates", "updates"))
    }
    diagnostics = [
        Panel(title, "env_steps", y, conditions)
        for title, conditions in by_panel.items()
        for y in _DIAGNOSTICS
        if y in results.logs
    ]
    if diagnostics:
        figures["diagnostics"] = plot_panels(diagnostics, style.model_copy(update={"size": None}))
    return figures
