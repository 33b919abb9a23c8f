"""An order of all edges, best first, which gives a circuit of any size."""

import bisect

import numpy as np
from jaxtyping import Float, Int

from vicd.core.graph import Graph, Mask

type Order = Int[np.ndarray, " edge"]
"""Places in a flattened mask."""


def by_score(graph: Graph, scores: Float[np.ndarray, "sender receiver"]) -> Order:
    edges = np.flatnonzero(graph.full())
    return edges[np.argsort(-scores.flat[edges], kind="stable")]


def led_by(mask: Mask, order: Order) -> Order:
    """The same order, with the edges of `mask` moved to the front."""
    return order[np.argsort(~mask.flat[order], kind="stable")]


def best_edges(graph: Graph, order: Order, size: int) -> Mask:
    """The best `size` edges that are all live, or fewer where no circuit has that size."""

    def first(count: int) -> Mask:
        mask = graph.empty()
        mask.flat[order[:count]] = True
        return graph.live(mask)

    count = bisect.bisect_left(range(len(order)), size, key=lambda count: first(count).sum())
    mask = first(count)
    # The last edge may have woken several, so the worst are taken away again.
    for edge in order[mask.flat[order]][::-1]:
        if mask.sum() == size:
            break
        smaller = mask.copy()
        smaller.flat[edge] = False
        if (smaller := graph.live(smaller)).sum() >= size:
            mask = smaller
    return mask if mask.sum() <= size else first(count - 1)


def order_names(graph: Graph, order: Order) -> tuple[str, ...]:
    return tuple(graph.edge_name(*divmod(edge, len(graph.receivers))) for edge in order.tolist())


def named_order(graph: Graph, names: tuple[str, ...]) -> Order:
    located = [graph.locate(name) for name in names]
    return np.ravel_multi_index(tuple(np.transpose(located)), graph.empty().shape)
