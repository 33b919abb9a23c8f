"""A circuit's edges, ranked and weighted for drawing."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count

import numpy as np

from vicd.core.circuit import Circuit
from vicd.core.graph import Graph

_BOLD, _READABLE = 75, 120


@dataclass(frozen=True)
class DrawnEdge:
    name: str
    sender: int
    receiver: int
    score: float | None
    strength: float
    """From 0 for the weakest edge to 1 for the strongest, on a log scale."""

    @property
    def tooltip(self) -> str:
        return self.name if self.score is None else f"{self.name}: effect {self.score:.3g}"


def unscored(graph: Graph, name: str) -> DrawnEdge:
    return DrawnEdge(name, *graph.locate(name), None, 0.1)


def bold_at_first(circuit: Circuit) -> int:
    """Without scores, no edge is more of a main one than another."""
    return _BOLD if circuit.scores and len(circuit) > _READABLE else len(circuit)


def main_edges_first(circuit: Circuit) -> list[DrawnEdge]:
    """Each receiver's strongest edge, then each one's second, and so on.

    Early edges have far larger effects, so a plain ranking would show the first layers alone.
    """
    names = sorted(circuit, key=lambda name: -abs(circuit.scores.get(name, 0)))
    logs = np.log([max(abs(circuit.scores.get(name, 0)), 1e-6) for name in names])
    varied = len(names) > 1 and np.ptp(logs) > 0
    strengths = (logs - logs.min()) / np.ptp(logs) if varied else np.full(len(names), 0.4)
    edges = [
        DrawnEdge(name, *circuit.model.graph.locate(name), circuit.scores.get(name), strength)
        for name, strength in zip(names, strengths.tolist(), strict=True)
    ]
    places: defaultdict[int, Iterator[int]] = defaultdict(count)
    return sorted(edges, key=lambda edge: next(places[edge.receiver]))
