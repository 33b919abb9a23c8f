"""Random circuits to compare with. Dead edges would handicap them, so all edges are live."""

import bisect

import numpy as np

from vicd.core.graph import Graph, Mask


def random_circuit(graph: Graph, size: int, rng: np.random.Generator) -> Mask:
    """Exactly `size` live edges."""
    while True:
        mask = _trim(graph, _shortest_draw(graph, size, rng), size, rng)
        if mask.sum() == size:
            return mask


def _shortest_draw(graph: Graph, size: int, rng: np.random.Generator) -> Mask:
    """The live part of the fewest random edges that have at least `size` live ones."""
    edges = rng.permutation(np.argwhere(graph.full()))

    def first(count: int) -> Mask:
        mask = graph.empty()
        mask[tuple(edges[:count].T)] = True
        return graph.live(mask)

    return first(bisect.bisect_left(range(len(edges)), size, key=lambda n: first(n).sum()))


def _trim(graph: Graph, mask: Mask, size: int, rng: np.random.Generator) -> Mask:
    """The last edge drawn may have woken several, so a few are taken away again."""
    for edge in rng.permutation(np.argwhere(mask)):
        if mask.sum() == size:
            break
        smaller = mask.copy()
        smaller[tuple(edge)] = False
        if (smaller := graph.live(smaller)).sum() >= size:
            mask = smaller
    return mask
