"""A circuit's figures at every size, and MIB's two areas under that curve."""

from collections.abc import Sequence

import numpy as np
import torch

from vicd.core.graph import Mask
from vicd.core.ordering import Order, best_edges
from vicd.core.results import Curve, Point
from vicd.evaluation.measures import agreement, margin
from vicd.evaluation.selection import Case, Selector, sides

MIB_SHARES = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0)
_BETWEEN = (0.14, 0.35, 0.7)
"""MIB's sizes are too far apart where a ViT's circuits start to work."""


def points(
    selector: Selector, masks: Sequence[Mask], own: Sequence[Case], others: Sequence[Case] = ()
) -> list[Point]:
    """Each circuit's figures on the target's pairs, and on other classes'."""
    wanted, (signal, baseline) = torch.tensor([case.target for case in own]), sides(own)
    full, empty = (margin(logits, wanted).mean() for logits in (signal, baseline))
    targets, found = torch.tensor(selector.targets), []
    for mask, logits in zip(masks, selector.patched([*own, *others], masks), strict=True):
        ours, fired = logits[: len(own)], torch.isin(logits[len(own) :].argmax(dim=1), targets)
        recovered = margin(ours, wanted).mean() - empty
        found.append(
            Point(
                edges=int(mask.sum()),
                accuracy=float((ours.argmax(dim=1) == wanted).double().mean()),
                agreement=float(agreement(ours, signal, baseline).mean()),
                false_fire=float(fired.double().mean()) if others else None,
                faithfulness=float(recovered / (full - empty)) if full != empty else 1.0,
            )
        )
    return found


def curve(
    selector: Selector, order: Order, size: int, own: Sequence[Case], others: Sequence[Case]
) -> Curve:
    """The best edges of `order` at the usual sizes, and at `size`."""
    graph = selector.engine.graph
    mib_sizes = [int(share * graph.total_edges) for share in MIB_SHARES]
    sizes = sorted({size, *mib_sizes, *(int(share * graph.total_edges) for share in _BETWEEN)})
    masks = [best_edges(graph, order, size) for size in sizes]
    at_size = dict(zip(sizes, points(selector, masks, own, others), strict=True))
    recovered = np.array([at_size[size].faithfulness for size in mib_sizes])
    return Curve(
        points=tuple({point.edges: point for point in at_size.values()}.values()),
        cpr=float(np.trapezoid(recovered, MIB_SHARES)),
        cmd=float(np.trapezoid(np.abs(1 - recovered), MIB_SHARES)),
        other_pairs=len(others),
    )
