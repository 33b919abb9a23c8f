"""The ways to steer along a set of edges."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from vicd.core.graph import Mask
from vicd.steering import fitted
from vicd.steering.directions import Directions
from vicd.steering.task import Task, Weights


@dataclass(frozen=True)
class Method:
    weights: Callable[[Task, Directions, Mask], Weights]
    strengths: tuple[float, ...]
    layer_count: int
    """How many last layers to try."""


METHODS = {
    "fitted": Method(fitted.fit, (0.8, 1, 1.15, 1.4, 2), 2),
    "paper": Method(
        lambda task, directions, edges: edges.astype(np.float32),
        (0.1, 0.2, 0.3, 0.45, 0.6, 0.8, 1, 1.5),
        4,
    ),
}
