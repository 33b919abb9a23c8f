"""Defences and retrieval (the paper's Figs. 6, 8, 9 and 17)."""

from collections.abc import Iterator, Mapping

import numpy as np

from vicd.analysis.findings import Findings
from vicd.core.defence import Defence
from vicd.core.steering_results import Steering
from vicd.reporting.figures.plate import BLUE, GREEN, INK, ORANGE, Plate, add_legend, panels
from vicd.reporting.figures.rows import column, split

_COLOURS = {"asr": ORANGE, "clean_accuracy": BLUE, "attacked_accuracy": GREEN}


def defence_plates(defence: Defence) -> Iterator[Plate]:
    if defence.steering and defence.evaluation:
        names = {key: n for key, n in defence.evaluation.names().items() if key in _COLOURS}
        yield from _grids(defence.steering, names)
        yield from _variants(defence.steering, names)


def _grids(steering: Steering, names: Mapping[str, str]) -> Iterator[Plate]:
    for number, (edges, settings) in enumerate(steering.grids.items(), 1):
        strengths = sorted({setting.strength for setting in settings})
        layers = sorted({setting.last_layer for setting in settings})
        titles = [f"{name} (plain: {getattr(steering.plain, k):.0%})" for k, name in names.items()]
        figure, grid = panels(titles, 3, (3.7, 0.6 + 0.3 * len(layers)))
        for axes, key in zip(grid, names, strict=True):
            values = np.full((len(layers), len(strengths)), np.nan)
            for setting in settings:
                x, y = strengths.index(setting.strength), layers.index(setting.last_layer)
                values[y, x] = value = getattr(setting, key)
                is_chosen = number == 1 and setting == steering.chosen
                frame = {"fill": False, "ec": INK} if is_chosen else None
                axes.text(x, y, f"{100 * value:.0f}", ha="center", va="center", bbox=frame)
            sides = (np.arange(len(axis) + 1) - 0.5 for axis in (strengths, layers))
            colours = "Oranges" if key == "asr" else "Blues"
            axes.pcolormesh(*sides, values, cmap=colours, vmin=0, vmax=1.6)
            axes.set_xticks(range(len(strengths)), [f"{strength:g}" for strength in strengths])
            axes.set_yticks(range(len(layers)), map(str, layers))
            axes.set(xlabel="strength", ylabel="last layer")
        caption = "Percentages on validation photos."
        caption += " The chosen setting is framed." if number == 1 else ""
        yield Plate(f"grid-{number}", f"Strength × last layer: {edges}", caption, figure)


def _variants(steering: Steering, names: Mapping[str, str]) -> Iterator[Plate]:
    if not steering.variants:
        return
    figure, grid = panels(list(steering.variants), 4, (2.8, 2.5))
    for axes, curves in zip(grid, steering.variants.values(), strict=True):
        for edges, settings in curves.items():
            tried, on_circuit = [steering.plain, *settings], edges == "circuit"
            for key, name in names.items():
                points = [s.strength for s in tried], [getattr(s, key) for s in tried]
                line, label = ("-", name) if on_circuit else ("--", None)
                axes.plot(*points, line, color=_COLOURS[key], label=label)
        axes.set(xlabel="strength", ylim=(-0.02, 1))
    add_legend(figure)
    caption = (
        "The paper's method, on validation photos. Solid lines steer the circuit, and dashed ones "
        "random edges outside it."
    )
    yield Plate("directions", "Kinds of direction", caption, figure)


def retrieval(findings: Findings) -> Iterator[Plate]:
    studies = split(findings.tables.get("retrieval", ()), "group", "steering")
    for number, (label, rows) in enumerate(studies.items(), 1):
        plain = [row for row in rows if row["steered"] == "plain"]
        figure, grid = panels(["R@1", "RSMS"], 2, (5.5, 3.2))
        for axes, key in zip(grid, ("r1", "rsms"), strict=True):
            for name, own in split((row for row in rows if row not in plain), "steered").items():
                runs = sorted(split(plain + own, "strength").items(), key=lambda p: float(p[0]))
                x, values = [float(s) for s, _ in runs], [column(some, key) for _, some in runs]
                means, spreads = (np.array(list(map(f, values))) for f in (np.mean, np.std))
                style = ".--" if name.endswith("random edges") else ".-"
                axes.plot(x, means, style, label=name)
                axes.fill_between(x, means - spreads, means + spreads, alpha=0.2)
            axes.set(xlabel="strength")
        add_legend(figure)
        caption = "Means and standard deviations over the seeds."
        yield Plate(f"retrieval-{number}", f"Retrieval: {label}", caption, figure)
