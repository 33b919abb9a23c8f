"""Sequential pruning, the paper's Vi-CD, and the search for its threshold.

Pruning a circuit further costs about a fifth of pruning the whole graph, and loses accuracy at
about the same threshold, though with more edges left. So the search climbs cheaply to find that
threshold, and then prunes the whole graph at it.
"""

import logging
import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from vicd.core.results import Sweep
from vicd.discovery.pruning import Pruner
from vicd.discovery.sizing import Validator
from vicd.discovery.task import Found, Task
from vicd.evaluation.statistics import with_margin

_STEP_UP = 1.25
_DESCENTS = (1, 2.5, 10, 100, 10_000)
"""What the first threshold is divided by, while its circuit turns out too small."""

log = logging.getLogger(__name__)


def find(task: Task) -> Found:
    search, settings = _Search(task), task.settings
    if settings.threshold is not None:
        found = search.sweep(search.whole, settings.threshold)
    elif settings.edges is not None:
        found = search.at_most(settings.edges)
    else:
        assert settings.retain is not None
        found = search.sparsest(settings.retain)
    return replace(found, sweeps=tuple(tried.chosen for tried in search.tried if tried.chosen))


class _Search:
    def __init__(self, task: Task) -> None:
        self._task, self._pruner = task, Pruner(task, task.mining, task.score, task.settings.exact)
        self._validator = Validator(task)
        self.whole = Found(task.graph.full(), {}, np.flatnonzero(task.graph.full()))
        self.tried: list[Found] = []

    def sweep(self, start: Found, threshold: float, stop_at: int = 0) -> Found:
        task, found, measured = self._task, self._pruner.sweep(start, threshold, stop_at), None
        if task.validation:
            measured = self._validator.measure([found.mask])[0].accuracy
            message = "At %.3g: from %d to %d edges, %.0f%% accuracy on validation pairs."
            log.info(message, threshold, start.size, found.size, 100 * measured)
        sweep = Sweep(
            threshold=threshold,
            from_edges=start.size,
            edges=found.size,
            validation_accuracy=measured,
        )
        self.tried.append(replace(found, chosen=sweep))
        return self.tried[-1]

    def sparsest(self, retain: float) -> Found:
        needed = with_margin(retain, len(self._task.validation))

        def holds(found: Found, least: float = needed) -> bool:
            return found.chosen is not None and (found.chosen.validation_accuracy or 0) >= least

        found, threshold = self._descend_until(holds)
        if found is self.whole:
            return found
        if len(self.tried) > 1:
            # A higher threshold has failed, and the time for sweeps of the whole graph is spent.
            failed = self.tried[-2].chosen
            assert failed is not None
            for share in (1 / 3, 2 / 3):
                found = self.sweep(found, threshold * (failed.threshold / threshold) ** share)
        else:
            highest_held = threshold
            # A near miss may be noise, so only a fall below `retain` itself ends the climb.
            while found.size and holds(found, retain):
                threshold *= _STEP_UP
                found = self.sweep(found, threshold)
                highest_held = threshold if holds(found) else highest_held
            self.sweep(self.whole, highest_held * math.sqrt(_STEP_UP))
        return min(filter(holds, self.tried), key=lambda found: found.size)

    def at_most(self, size: int) -> Found:
        if size >= self.whole.size:
            return self.whole
        found, threshold = self._descend_until(lambda found: found.size >= size)
        while found.size > size:
            threshold *= _STEP_UP
            found = self.sweep(found, threshold, stop_at=size)
        return found

    def _descend_until(self, large_enough: Callable[[Found], bool]) -> tuple[Found, float]:
        for divisor in _DESCENTS:
            threshold = self._first_threshold() / divisor
            if large_enough(found := self.sweep(self.whole, threshold)):
                return found, threshold
        return self.whole, threshold

    def _first_threshold(self) -> float:
        """A little under where ViT-Ti starts to lose accuracy, scaled to the graph and the task."""
        share = min(0.18 / math.sqrt(self.whole.size), 0.01)
        if self._task.criterion_is_flat():
            share /= 10
        (effect,) = self._task.journal.recall("whole effect", lambda: [self._task.whole_effect()])
        return float(f"{abs(effect) * share:.2g}") or 1e-9
