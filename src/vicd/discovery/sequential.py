"""Sequential pruning, the paper's Vi-CD, and the search for its threshold.

Pruning a circuit further costs about a fifth of pruning the whole graph, and loses accuracy at
about the same threshold, though with more edges left. So the search climbs cheaply to find that
threshold, and then prunes the whole graph at it.
"""

import logging
import math
from collections.abc import Callable
from dataclasses import replace

from vicd.core.files import digest
from vicd.core.results import Sweep
from vicd.discovery.pruning import Pruner
from vicd.discovery.task import Found, Task
from vicd.evaluation.faithfulness import accuracy
from vicd.evaluation.statistics import with_margin

_STEP_UP = 1.25
_DESCENTS = (1, 2, 8, 64, 4096)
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
        found = search.sparsest(with_margin(settings.retain, len(task.validation)))
    return replace(found, sweeps=tuple(tried.chosen for tried in search.tried if tried.chosen))


class _Search:
    def __init__(self, task: Task) -> None:
        self._task, self._pruner = task, Pruner(task)
        self.whole = Found(task.selector.engine.graph.full(), {})
        self.tried: list[Found] = []

    def sweep(self, start: Found, threshold: float, stop_at: int = 0) -> Found:
        task, found, measured = self._task, self._pruner.sweep(start, threshold, stop_at), None
        if task.validation:
            (measured,) = task.journal.recall(
                f"accuracy {digest(found.mask.tobytes())}",
                lambda: [accuracy(task.selector, task.validation, found.mask)],
            )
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

    def sparsest(self, needed: float) -> Found:
        def holds(found: Found) -> bool:
            return found.chosen is None or (found.chosen.validation_accuracy or 0) >= needed

        found, threshold = self._descend_until(holds)
        if found is self.whole:
            log.warning("No pruned circuit kept enough accuracy, so all edges are kept.")
            return found
        first_try_held = len(self.tried) == 1
        while holds(found) and found.size:
            threshold *= _STEP_UP
            found = self.sweep(found, threshold)
        # After a descent, the whole graph has been pruned twice already.
        if first_try_held:
            self.sweep(self.whole, threshold / math.sqrt(_STEP_UP))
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
        (effect,) = self._task.journal.recall("whole effect", lambda: [self._task.whole_effect()])
        return float(f"{abs(effect) * share:.2g}") or 1e-9
