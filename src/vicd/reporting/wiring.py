"""The wiring diagram's layout: layers from left to right, heads above and MLPs below."""

from collections.abc import Sequence
from dataclasses import dataclass

from vicd.core.graph import Graph
from vicd.reporting.edges import DrawnEdge

_LEFT, _TOP, _LAYER_WIDTH = 80, 40, 92
_HEAD_OFFSET, _MLP_OFFSET = 17, 56
_LANE_GAP, _ARC_DEPTH = 70, 110


@dataclass(frozen=True)
class Box:
    """A node, by its centre."""

    name: str
    label: str
    kind: str
    x: float
    y: float
    width: float
    height: float


@dataclass(frozen=True)
class Wire:
    edge: DrawnEdge
    kind: str
    points: Sequence[tuple[float, float]]
    """Of a cubic Bézier curve."""

    @property
    def path(self) -> str:
        return "M{}C{} {} {}".format(*(f"{x:.1f} {y:.1f}" for x, y in self.points))


class Wiring:
    def __init__(self, graph: Graph, edges: Sequence[DrawnEdge]) -> None:
        self._graph = graph
        self._row = max(28, 180 / graph.heads)
        self._lane = _TOP + graph.heads * self._row + _LANE_GAP
        self.width = _LEFT + graph.layers * _LAYER_WIDTH + 70
        self.height = self._lane + _ARC_DEPTH
        self._boxes = {box.name: box for box in self._place_nodes()}
        self.boxes = list(self._boxes.values())
        self.wires = [self._route(edge) for edge in edges]
        self.used = {end for edge in edges for end in edge.name.split("->")}

    def _place_nodes(self) -> list[Box]:
        column = self._graph.heads * self._row
        boxes = [
            Box("input", "input", "input", 28, self._lane, 46, 24),
            Box("logits", "logits", "logits", self.width - 28, self._lane, 46, 24),
        ]
        for layer in range(self._graph.layers):
            x = _LEFT + layer * _LAYER_WIDTH
            boxes += [
                Box(f"a{layer}", f"a{layer}", "attention", x, _TOP + column / 2, 8, column),
                Box(f"m{layer}", f"m{layer}", "mlp", x + _MLP_OFFSET, self._lane, 34, 24),
            ]
            for head in range(self._graph.heads):
                y = _TOP + (head + 0.5) * self._row
                boxes.append(
                    Box(f"a{layer}.h{head}", f"h{head}", "head", x + _HEAD_OFFSET, y, 26, 18)
                )
        return boxes

    def _route(self, edge: DrawnEdge) -> Wire:
        start, end = (self._boxes[name] for name in edge.name.split("->"))
        x0, y0, x1, y1 = start.x + start.width / 2, start.y, end.x - end.width / 2, end.y
        span = x1 - x0
        layers = span / _LAYER_WIDTH
        if start.kind == "head" and end.kind == "attention":
            # Bowed, so that wires along one row of heads stay apart.
            lift = min(_TOP, 7 * (layers - 0.6))
            y1, bends = y0 - 3, (x0 + span / 4, y0 - lift, x1 - span / 4, y0 - lift)
        elif start.kind == "head":
            x1, y1 = end.x, end.y - end.height / 2
            bends = (x0 + 0.7 * (x1 - x0), y0, x1, y1 - 0.4 * (y1 - y0))
        elif end.kind == "attention":
            # The farther a wire has come, the higher it lands.
            x0, y0 = start.x, start.y - start.height / 2
            y1 = end.y + end.height * (0.47 - 0.8 * layers / self._graph.layers)
            bends = (x0, y0 - 0.4 * (y0 - y1), x1 - 0.7 * (x1 - x0), y1)
        elif layers < 1:
            bends = (x0, y0, x1, y1)
        else:
            x0, x1, y0, y1 = start.x, end.x, y0 + start.height / 2, y1 + end.height / 2
            depth = y0 + _ARC_DEPTH * (layers / self._graph.layers) ** 0.6
            bends = (x0 + span / 6, depth, x1 - span / 6, depth)
        return Wire(edge, start.kind, [(x0, y0), bends[:2], bends[2:], (x1, y1)])
