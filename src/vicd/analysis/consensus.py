"""One circuit from repeated runs."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from operator import or_

import numpy as np

from vicd.core.circuit import Circuit
from vicd.core.errors import InputError
from vicd.core.ordering import by_score, led_by, order_names


def consensus_of(runs: Sequence[Circuit], share: float) -> Circuit:
    """The live edges that at least `share` of the runs have, ordered by how many have them."""
    if not 0 < share <= 1:
        raise InputError(f"--share must be above 0 and at most 1, not {share}.")
    if len({frozenset(run.targets) for run in runs}) != 1:
        raise InputError("A consensus takes one or more circuits, all for the same target.")
    union = reduce(or_, runs)
    graph, frequencies = union.model.graph, np.mean([run.mask for run in runs], axis=0)
    mask = graph.live(frequencies >= share)
    order = order_names(graph, led_by(mask, by_score(graph, frequencies)))
    return replace(union.with_edges(graph.names(mask)), order=order)
