"""Repeated runs (the paper's Figs. 11 to 13)."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from vicd.analysis.findings import Findings
from vicd.analysis.stability import KINDS
from vicd.reporting.figures.plate import BLUE, INK, ORANGE, Plate, add_legend, panels
from vicd.reporting.figures.rows import MOST_CLASSES, MOST_GROUPS, column, split


def by_class(findings: Findings) -> Iterator[Plate]:
    if not (groups := split(findings.tables.get("stability", ()), "group", most=MOST_GROUPS)):
        return
    targets = list(split(findings.tables["stability"], "target", most=MOST_CLASSES))
    height = 0.8 + len(targets) * (0.14 + 0.1 * len(groups))
    figure, (sizes, overlaps) = panels(["edges", "Jaccard between runs"], 2, (5.5, height))
    for place, (label, rows) in enumerate(groups.items()):
        rows, thickness = [row for row in rows if row["target"] in targets], 0.8 / len(groups)
        y = [targets.index(str(row["target"])) + (place + 0.5) * thickness - 0.4 for row in rows]
        for axes, key in ((sizes, "edges"), (overlaps, "jaccard")):
            axes.barh(y, column(rows, key), thickness, xerr=column(rows, f"{key}_sd"), label=label)
        _mark_chance(overlaps, column(rows, "chance"), y)
    sizes.set(yticks=range(len(targets)), yticklabels=targets, ylim=(len(targets) - 0.5, -0.5))
    overlaps.set(yticks=[], xlim=(0, 1), ylim=sizes.get_ylim())
    add_legend(figure)
    yield Plate("stability", "Size and stability", "Means and standard deviations.", figure)


def _mark_chance(axes: Axes, x: ArrayLike, y: ArrayLike) -> None:
    axes.plot(x, y, "o", color="white", mec=INK, ms=4, label="chance", clip_on=False)


def by_edge(findings: Findings) -> Iterator[Plate]:
    if not (groups := split(findings.tables.get("inclusion", ()), "group", most=MOST_GROUPS)):
        return
    types, parts = split(findings.tables["edge_types"], "group"), ("all edges", "by type")
    figure, grid = panels([f"{label}: {part}" for label in groups for part in parts], 2, (5.5, 2.6))
    for (label, rows), left, right in zip(groups.items(), grid[::2], grid[1::2], strict=True):
        middles = (column(rows, "frequency_from") + column(rows, "frequency_to")) / 2
        left.bar(middles, column(rows, "share"), 0.09, color="#7b8494")
        shown = column(rows, "chance") > 0
        _mark_chance(left, middles[shown], column(rows, "chance")[shown])
        left.set(xlabel="share of the runs that have the edge", ylabel="share of edges")
        names, start = [str(row["type"]) for row in types[label]], np.zeros(len(types[label]))
        for kind, colour in zip(KINDS[::-1], (BLUE, "#e0a100", ORANGE), strict=True):
            right.barh(names, column(types[label], kind), left=start, color=colour, label=kind)
            start += column(types[label], kind)
        _mark_chance(right, column(types[label], "chance_stable"), range(len(names)))
        right.set(xlim=(0, 1), ylim=(len(names) - 0.5, -0.5))
    add_legend(figure)
    caption = (
        "Of the edges that some run has. A stable one is in over 90% of a class's runs, and an "
        "unstable one in under half."
    )
    yield Plate("inclusion", "How often an edge is found", caption, figure)


def by_samples(findings: Findings) -> Iterator[Plate]:
    lines = defaultdict(list)
    for group, row in zip(findings.groups, findings.tables.get("summary", ()), strict=True):
        if "samples" in group.variant and "jaccard_runs" in row:
            point = group.variant["samples"], row["jaccard_runs"], row["chance_runs"]
            lines[group.label(without=["samples"])].append(point)
    if not any(len(points) > 1 for points in lines.values()):
        return
    figure, (axes,) = panels(["Jaccard between runs"], 1, (6, 3.2))
    for label, points in lines.items():
        samples, overlap, chance = np.array(sorted(points), float).T
        (line,) = axes.plot(samples, overlap, ".-", label=label)
        axes.plot(samples, chance, ":", color=line.get_color())
    counts = sorted({int(str(point[0])) for points in lines.values() for point in points})
    axes.set(xscale="log", xlabel="mining pairs asked for", ylim=(0, 1))
    axes.set_xticks(counts, map(str, counts))
    axes.minorticks_off()
    add_legend(figure)
    yield Plate("samples", "Stability by sample size", "Dotted lines are chance.", figure)
