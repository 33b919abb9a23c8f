"""Figures against size (the paper's Figs. 4 and 16)."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import cycle

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator, PercentFormatter

from vicd.analysis.findings import Findings
from vicd.core.outline import Outline
from vicd.core.settings import SIZES
from vicd.reporting.figures.plate import COLOURS, Plate, add_legend, panels

_FIGURES = {"accuracy": "accuracy", "agreement": "agreement", "false_fire": "false fire"}
_TICKS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1)

Lines = Mapping[tuple[str, str], np.ndarray]
"""By model and label, rows of the share of edges and each of the figures."""


def curves(findings: Findings) -> Iterator[Plate]:
    sweeps = defaultdict(list)
    for group in findings.groups:
        model = str(group.members[0].settings["model"]).rpartition("/")[2]
        sweeps[model, group.label(without=("model", *SIZES))].append(group.members)
    along = {
        key: _mean_curve(runs)
        for key, groups in sweeps.items()
        if len(groups) == 1 and (runs := [run for run in groups[0] if run.curve])
    }
    if along:
        caption = "Each circuit's best edges at each size, on test pairs: means over the circuits."
        yield Plate("curves", "Figures by size", caption, _figure(along))
    across = {
        key: np.array(sorted(map(_mean_point, groups)))
        for key, groups in sweeps.items()
        if len(groups) > 1
    }
    if across:
        caption = (
            "One point for each threshold or size that was asked for: means over its circuits."
        )
        yield Plate("sweeps", "Figures by threshold", caption, _figure(across))


def _mean_curve(runs: Sequence[Outline]) -> np.ndarray:
    """The curves' sizes differ, so each is read between its points."""
    tables = [
        np.array([[p.edges, *(getattr(p, key) for key in _FIGURES)] for p in run.curve], float)
        for run in runs
    ]
    total = runs[0].graph.total_edges
    sizes = tables[0][:, 0].clip(1) if len(runs) == 1 else np.geomspace(total / 100, total, 29)
    read = [
        [np.interp(np.log(sizes), np.log(table[:, 0].clip(1)), column) for column in table.T[1:]]
        for table in tables
    ]
    return np.column_stack([sizes / total, *np.mean(read, axis=0)])


def _mean_point(runs: Sequence[Outline]) -> list[float]:
    rows = [[run.size / run.graph.total_edges, *map(run.figures.get, _FIGURES)] for run in runs]
    return np.array(rows, float).mean(axis=0).tolist()


def _figure(lines: Lines) -> Figure:
    models = list(dict.fromkeys(model for model, _ in lines))
    colours = dict(zip(dict.fromkeys(label for _, label in lines), cycle(COLOURS)))
    prefixes = [f"{model[:28]}: " * (len(models) > 1) for model in models]
    figure, grid = panels([prefix + name for prefix in prefixes for name in _FIGURES.values()], 3)
    for (model, label), line in lines.items():
        for axes, values in zip(grid[3 * models.index(model) :], line.T[1:], strict=False):
            style = ".-" if len(line) < 20 else "-"
            axes.plot(line[:, 0], values, style, color=colours[label], label=label)
    for axes in grid:
        axes.set(xscale="log", xlim=(0.01, 1.05), ylim=(-0.03, 1.03), xlabel="edges kept")
        axes.set_xticks(_TICKS)
        axes.xaxis.set(major_formatter=PercentFormatter(1, 0), minor_locator=NullLocator())
        axes.grid(color="0.92")
    add_legend(figure)
    return figure
