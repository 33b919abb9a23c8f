"""The figures of one circuit."""

from collections.abc import Iterator

from matplotlib.figure import Figure
from matplotlib.patches import FancyBboxPatch, PathPatch
from matplotlib.path import Path

from vicd.analysis.findings import Findings
from vicd.core.circuit import Circuit
from vicd.core.outline import Outline
from vicd.reporting.edges import bold_at_first, main_edges_first
from vicd.reporting.figures.curves import curves
from vicd.reporting.figures.plate import BLUE, GREEN, GREY, INK, ORANGE, Plate
from vicd.reporting.wiring import Wiring

_COLOURS = {"input": GREEN, "head": BLUE, "mlp": ORANGE, "logits": INK, "attention": "#7b8494"}
_CURVE = (Path.MOVETO, Path.CURVE4, Path.CURVE4, Path.CURVE4)


def circuit_plates(circuit: Circuit) -> Iterator[Plate]:
    yield from wiring(circuit)
    yield from curves(Findings("", [Outline.of(circuit, "")]))


def wiring(circuit: Circuit) -> Iterator[Plate]:
    layout, bold = Wiring(circuit.model.graph, main_edges_first(circuit)), bold_at_first(circuit)
    figure = Figure((layout.width / 110, (layout.height + 20) / 110))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, layout.width), ylim=(layout.height, -20))
    axes.set_axis_off()
    axes.text(5, -5, repr(circuit).strip("<>"), color=INK)
    for place, wire in reversed(list(enumerate(layout.wires))):
        width, alpha = (0.5 + 2 * wire.edge.strength, 0.75) if place < bold else (0.5, 0.1)
        path, colour = Path(wire.points, _CURVE), _COLOURS[wire.kind]
        axes.add_artist(PathPatch(path, fill=False, color=colour, lw=width, alpha=alpha))
    for box in layout.boxes:
        used, top = box.name in layout.used, box.y - box.height / 2
        corner, colour = (box.x - box.width / 2, top), _COLOURS[box.kind] if used else "#f0f2f5"
        shape = "round,pad=0,rounding_size=4"
        axes.add_artist(FancyBboxPatch(corner, box.width, box.height, shape, color=colour, lw=0))
        y, ink = (top - 12, INK) if box.kind == "attention" else (box.y, "white" if used else GREY)
        axes.text(box.x, y, box.label, color=ink, size=7, ha="center", va="center")
    yield Plate("wiring", "Wiring", "", figure)
