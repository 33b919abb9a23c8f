"""Random circuits to compare with. Dead edges would handicap them, so all edges are live."""

import numpy as np

from vicd.core.graph import Graph, Mask
from vicd.core.ordering import Order, best_edges


def random_order(graph: Graph, rng: np.random.Generator) -> Order:
    return rng.permutation(np.flatnonzero(graph.full()))


def random_circuit(graph: Graph, size: int, rng: np.random.Generator) -> Mask:
    """Exactly `size` live edges."""
    while True:
        mask = best_edges(graph, random_order(graph, rng), size)
        if mask.sum() == size:
            return mask
