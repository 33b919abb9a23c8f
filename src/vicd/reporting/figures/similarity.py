"""Across classes (the paper's Figs. 5, 10, 14 and 15)."""

from collections.abc import Iterator
from itertools import islice

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.cluster.hierarchy import leaves_list, linkage

from vicd.analysis.findings import Findings, Rows
from vicd.analysis.overlap import chance_jaccard, distinct_pairs, edge_sets, jaccard
from vicd.analysis.similarity import PARTS
from vicd.reporting.figures.plate import BLUE, GREEN, GREY, INK, ORANGE, Plate, add_legend, panels
from vicd.reporting.figures.rows import MOST_CLASS_PAIRS, MOST_CLASSES, MOST_GROUPS, column, split

_BANDWIDTH, _MOST_RUNS = 0.01, 50


def ridges(findings: Findings) -> Iterator[Plate]:
    for number, (label, classes) in enumerate(_classes(findings).items(), 1):
        if max(map(len, classes.values())) < 2:
            continue
        figure, grid = panels(list(classes), 5, (2.4, 0.6 + 0.19 * len(classes)))
        for place, (axes, own) in enumerate(zip(grid, classes.values(), strict=True)):
            for row, other in enumerate(classes.values()):
                two = own[:_MOST_RUNS], other[:_MOST_RUNS]
                found, chance = jaccard(*two), chance_jaccard(*two)
                if other is own:
                    found, chance = distinct_pairs(found), distinct_pairs(chance)
                if found.size:
                    _ridge(axes, -row, found.ravel(), ORANGE if other is own else BLUE)
                    axes.plot([chance.mean()] * 2, [-row, 0.5 - row], color=INK, lw=0.8)
            names = list(classes) if place % 5 == 0 else []
            axes.set(
                yticks=-np.arange(len(names)), yticklabels=names, ylim=(0.5 - len(classes), 1.5)
            )
        reach = np.array([axes.dataLim.intervalx for axes in grid])
        for axes in grid:
            axes.set(xlim=(reach.min() - 0.02, min(reach.max(), 1.02)))
        caption = (
            "Jaccard between each run of the class in the title and each run of the others. Its "
            "own runs are orange, and ticks mark chance."
        )
        yield Plate(f"ridges-{number}", f"Overlap across classes: {label}", caption, figure)


def _ridge(axes: Axes, floor: int, values: np.ndarray, colour: str) -> None:
    x = np.linspace(values.min() - 3 * _BANDWIDTH, values.max() + 3 * _BANDWIDTH, 40)
    density = np.exp(-0.5 * ((x[:, None] - values) / _BANDWIDTH) ** 2).sum(axis=1)
    axes.fill_between(
        x, floor, floor + 1.2 * density / density.max(), color=colour, alpha=0.7, lw=0
    )


def cores(findings: Findings) -> Iterator[Plate]:
    if not (groups := _classes(findings)):
        return
    side = 2.4 + 0.3 * max(map(len, groups.values()))
    figure, grid = panels(list(groups), 2, (side, side))
    for axes, classes in zip(grid, groups.values(), strict=True):
        sets = np.array([own.min(axis=0) for own in classes.values()])
        order = leaves_list(linkage(distinct_pairs(1 - jaccard(sets, sets)), "average"))
        sets, names = sets[order], np.array(list(classes))[order]
        shown = np.triu(jaccard(sets, sets)) + np.tril(chance_jaccard(sets, sets), -1)
        axes.pcolormesh(*[np.arange(len(names))] * 2, shown, cmap="Blues", vmin=0, vmax=1)
        for (row, place), value in np.ndenumerate(shown):
            ink = "white" if value > 0.6 else INK
            axes.text(place, row, f"{100 * value:.0f}", color=ink, size=7, ha="center", va="center")
        axes.set(yticks=range(len(names)), yticklabels=names, ylim=(len(names) - 0.5, -0.5))
        axes.set_xticks(range(len(names)), names, rotation=45, ha="right")
    caption = (
        "Jaccard, in percent, between the edges that all runs of a class have. Below the diagonal "
        "is chance. Classes are in the order of an average-linkage clustering."
    )
    yield Plate("cores", "Core edges", caption, figure)


def _classes(findings: Findings) -> dict[str, dict[str, np.ndarray]]:
    several = (group for group in findings.groups if len(group.classes) > 1)
    return {
        group.label(): {
            n: edge_sets(runs) for n, runs in islice(group.classes.items(), MOST_CLASSES)
        }
        for group in islice(several, MOST_GROUPS)
    }


def unions(findings: Findings) -> Iterator[Plate]:
    series = {
        "two_class": ("union", BLUE, "o"),
        "random_two_class": ("random edges", ORANGE, "x"),
        "empty_two_class": ("no edges", GREY, "|"),
    }
    for figure, by_axes in _by_class_pair(findings, "unions"):
        for axes, pairs in by_axes.items():
            for key, (label, colour, marker) in series.items():
                means = [column(rows, key).mean() for rows in pairs.values()]
                axes.plot(means, range(len(pairs)), marker, color=colour, ms=4, label=label)
            axes.set(xlim=(-0.02, 1.02), xlabel="mean recall of the two classes")
            axes.grid(axis="y", color="0.92")
        add_legend(figure)
        caption = "Choosing between the two classes alone, on test pairs: means over the unions."
        yield Plate("unions", "Unions as two-class classifiers", caption, figure)


def binary(findings: Findings) -> Iterator[Plate]:
    labels, colours = ("A only", "B only", "both", "neither"), (BLUE, ORANGE, GREEN, GREY)
    for figure, by_axes in _by_class_pair(findings, "binary"):
        for axes, pairs in by_axes.items():
            rows, y = [own[0] for own in pairs.values()], np.arange(len(pairs))
            for prefix, shift, thickness in (("", -0.12, 0.55), ("chance_", 0.3, 0.16)):
                start = np.zeros(len(rows))
                for part, label, colour in zip(PARTS, labels, colours, strict=True):
                    widths = column(rows, prefix + part)
                    axes.barh(y + shift, widths, thickness, left=start, color=colour, label=label)
                    start += widths
            axes.set(xlabel="edges")
        add_legend(figure)
        caption = "By which class has the edge in any of its own runs. Thin bars are chance."
        yield Plate("binary", "Edges of two-class circuits", caption, figure)


def _by_class_pair(
    findings: Findings, table: str
) -> Iterator[tuple[Figure, dict[Axes, dict[str, Rows]]]]:
    """One figure if the table has rows: a panel for each group, a row for each two classes."""
    groups = split(findings.tables.get(table, ()), "group", most=MOST_GROUPS)
    if parts := [split(rows, "a", "b", most=MOST_CLASS_PAIRS) for rows in groups.values()]:
        figure, grid = panels(list(groups), 2, (6, 1 + 0.17 * max(map(len, parts))))
        for axes, pairs in zip(grid, parts, strict=True):
            axes.set(yticks=range(len(pairs)), yticklabels=list(pairs), ylim=(len(pairs), -1))
        yield figure, dict(zip(grid, parts, strict=True))
