"""Where a curve's points and ticks go on the page."""

import math
from dataclasses import dataclass

from vicd.core.results import Curve

_SERIES = {"accuracy": "accuracy", "agreement": "agreement", "false_fire": "false fire"}


@dataclass(frozen=True)
class Dot:
    x: float
    y: float
    tooltip: str


@dataclass(frozen=True)
class Chart:
    """Edges on a log scale, against figures from 0 to 1."""

    curve: Curve
    total_edges: int
    left: int = 44
    right: int = 740
    top: int = 24
    bottom: int = 284

    def x(self, edges: int) -> float:
        share = math.log(max(edges, 1)) / math.log(self.total_edges)
        return round(self.left + share * (self.right - self.left), 1)

    def y(self, value: float) -> float:
        return round(self.bottom - max(value, 0) * (self.bottom - self.top), 1)

    @property
    def ticks(self) -> list[int]:
        round_sizes = (digit * 10**power for power in range(6) for digit in (1, 3))
        return [size for size in round_sizes if 1.4 * size < self.total_edges] + [self.total_edges]

    @property
    def series(self) -> dict[str, list[Dot]]:
        return {
            key: [
                Dot(self.x(point.edges), self.y(value), f"{point.edges} edges: {name} {value:.2f}")
                for point in self.curve.points
                if point.edges and (value := getattr(point, key)) is not None
            ]
            for key, name in _SERIES.items()
        }
