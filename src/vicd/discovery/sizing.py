"""Choosing a circuit's size on validation pairs."""

from collections.abc import Iterable, Sequence
from itertools import batched

import numpy as np

from vicd.core.files import digest
from vicd.core.graph import Mask
from vicd.core.ordering import Order, best_edges
from vicd.core.results import Point
from vicd.discovery.task import Task
from vicd.evaluation.curves import points
from vicd.evaluation.selection import Case
from vicd.evaluation.statistics import with_margin

_COARSE_STEP, _FINE_STEPS = 1.6, 6
_AT_ONCE = 2
_HOPELESS = 0.03
"""A few more edges do not mend a false fire that is this much too high."""


class Validator:
    """Holds circuits to the settings' goals, each with a margin for the noise of few pairs."""

    def __init__(self, task: Task) -> None:
        self._task, self._pairs = task, task.validation or task.mining
        self._negatives = task.validation_negatives
        self._measured: dict[bytes, Point] = {}

    @property
    def tried(self) -> tuple[Point, ...]:
        return tuple(self._measured.values())

    def measure(self, masks: Sequence[Mask]) -> list[Point]:
        """On the target's pairs alone."""
        self._add([mask for mask in masks if mask.tobytes() not in self._measured], ())
        return [self._measured[mask.tobytes()] for mask in masks]

    def first_that_holds(self, masks: Sequence[Mask]) -> Mask | None:
        """Other classes' pairs are many, so they are spent only on circuits that pass the rest."""
        measured = zip(masks, self.measure(masks), strict=True)
        fitting = [mask for mask, point in measured if self._fits(point)]
        if not self._negatives:
            return next(iter(fitting), None)
        assert self._task.settings.false_fire is not None
        quiet = with_margin(1 - self._task.settings.false_fire, len(self._negatives))
        for group in batched(fitting, _AT_ONCE, strict=False):
            self._add(group, self._negatives)
            fires = [point.false_fire or 0 for point in self.measure(group)]
            for mask, false_fire in zip(group, fires, strict=True):
                if 1 - false_fire >= quiet:
                    return mask
            if 1 - min(fires) < quiet - _HOPELESS:
                break
        return None

    def smallest(self, order: Order, sizes: Iterable[float]) -> Mask | None:
        """The smallest of these sizes that holds."""
        graph = self._task.graph
        distinct = sorted({min(max(round(size), 1), graph.total_edges) for size in sizes})
        return self.first_that_holds([best_edges(graph, order, size) for size in distinct])

    def search(self, order: Order) -> Mask:
        """About the smallest circuit that holds. A bisection would trip over dips in accuracy."""
        graph = self._task.graph
        steps = np.arange(np.log(graph.total_edges) / np.log(_COARSE_STEP) + 1)
        coarse = self.smallest(order, graph.total_edges / _COARSE_STEP**steps)
        size = graph.total_edges if coarse is None else int(coarse.sum())
        fine = self.smallest(order, np.geomspace(size / _COARSE_STEP, size, _FINE_STEPS + 1))
        return graph.full() if fine is None else fine

    def _fits(self, point: Point) -> bool:
        settings = self._task.settings
        assert settings.retain is not None
        accurate = point.accuracy >= with_margin(settings.retain, len(self._pairs))
        return accurate and point.agreement >= (settings.agreement or -1)

    def _add(self, masks: Sequence[Mask], negatives: Sequence[Case]) -> None:
        if not masks:
            return
        task, names = self._task, [mask.tobytes() for mask in masks]
        stored = task.journal.recall(
            f"validation {digest(*names)} {len(negatives)}",
            lambda: [p.model_dump() for p in points(task.selector, masks, self._pairs, negatives)],
        )
        self._measured |= zip(names, map(Point.model_validate, stored), strict=True)
