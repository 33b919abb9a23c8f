"""Sequential pruning, the paper's Vi-CD, and the search for its threshold.

The search climbs a ladder of thresholds. Each rung prunes what the rung below left, so only the
first has to test the whole graph.
"""

import logging
from dataclasses import replace

from vicd.core.results import Sweep
from vicd.discovery.pruning import Pruner
from vicd.discovery.task import Found, Task
from vicd.evaluation.faithfulness import accuracy
from vicd.evaluation.statistics import with_margin

_FIRST_RUNG = 5.0  # times the mean edge's share of the whole effect
_STEP_UP, _STEP_DOWN = 1.25, 3.0
_MOST_DESCENTS = 6
_PATIENCE = 2  # Accuracy is noisy, so one failed rung does not end the climb.

log = logging.getLogger(__name__)


def find(task: Task) -> Found:
    ladder = _Ladder(task)
    if task.settings.threshold is not None:
        found = ladder.sweep(ladder.whole, task.settings.threshold)
    elif task.settings.edges is not None:
        found = ladder.climb_to_size(task.settings.edges)
    else:
        found = ladder.climb_while_accurate()
    return replace(found, sweeps=tuple(ladder.sweeps))


class _Ladder:
    def __init__(self, task: Task) -> None:
        self._task, self._pruner, graph = task, Pruner(task), task.selector.engine.graph
        self.whole = Found(graph.full(), {})
        self.sweeps: list[Sweep] = []
        share = min(_FIRST_RUNG / graph.total_edges, 0.01)
        self._first = task.journal.recall("first rung", lambda: abs(task.whole_effect()) * share)

    def sweep(self, start: Found, threshold: float, stop_at: int = 0) -> Found:
        task, found = self._task, self._pruner.sweep(start, threshold, stop_at)
        size, measured = int(found.mask.sum()), None
        if task.validation:
            measured = task.journal.recall(
                f"{threshold!r} accuracy",
                lambda: accuracy(task.selector, task.validation, found.mask),
            )
            log.info(
                "At %.3g: %d edges, %.0f%% on validation pairs", threshold, size, 100 * measured
            )
        self.sweeps.append(Sweep(threshold=threshold, edges=size, validation_accuracy=measured))
        return found

    def climb_while_accurate(self) -> Found:
        needed = with_margin(self._task.settings.retain or 1, len(self._task.validation))

        def holds() -> bool:
            return (self.sweeps[-1].validation_accuracy or 0) >= needed

        for threshold in self._descending():
            best = found = self.sweep(self.whole, threshold)
            if holds():
                break
        else:
            log.warning("No pruned circuit kept enough accuracy, so all edges are kept.")
            return self.whole
        failures = 0
        while failures < _PATIENCE and found.mask.any():
            threshold *= _STEP_UP
            found = self.sweep(found, threshold)
            best, failures = (found, 0) if holds() else (best, failures + 1)
        return best

    def climb_to_size(self, size: int) -> Found:
        if size >= self.whole.mask.sum():
            return self.whole
        for threshold in self._descending():
            found = self.sweep(self.whole, threshold)
            if found.mask.sum() >= size:
                break
        else:
            found = self.whole
        while found.mask.sum() > size:
            threshold *= _STEP_UP
            found = self.sweep(found, threshold, stop_at=size)
        return found

    def _descending(self) -> list[float]:
        first = self._first or 1e-9
        return [first / _STEP_DOWN**descents for descents in range(_MOST_DESCENTS)]
