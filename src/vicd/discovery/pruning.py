"""One sweep of the paper's pruning: from the last receiver back, drop what matters little."""

from functools import partial

import numpy as np

from vicd.core.graph import Mask
from vicd.core.progress import progress_bar
from vicd.discovery.early_stopping import is_settled
from vicd.discovery.task import Found, Task
from vicd.engine.edge_tests import EdgeTester

_SAFELY_ABOVE = 1.5
"""An edge that last scored this many thresholds is not tested again, unless `exact`."""


class Pruner:
    def __init__(self, task: Task) -> None:
        self._task, self._graph = task, task.selector.engine.graph
        batches = task.mining_batches()
        self._tester, self._batch_count = EdgeTester(task.selector.engine, batches), len(batches)

    def sweep(self, start: Found, threshold: float, stop_at: int = 0) -> Found:
        """Prune `start`, until every edge has had its turn or `stop_at` edges are left."""
        graph, tester, journal = self._graph, self._tester, self._task.journal
        mask, scores = start.mask.copy(), dict(start.scores)
        due = mask & ~self._safe(start, threshold)
        work = self._work(due, threshold)

        tester.begin(start.mask)
        with progress_bar(f"Pruning at {threshold:.3g}", work.sum(), counted=False) as bar:
            for receiver in reversed(range(graph.logits + 1)):
                senders = np.flatnonzero(due[:, receiver] & mask[:, receiver]).tolist()
                if senders:
                    tester.focus(mask, receiver)
                for sender in reversed(senders):
                    name = graph.edge_name(sender, receiver)
                    test = partial(self._drop, sender, threshold)
                    scores[name] = journal.recall(f"{threshold!r} {name}", test)
                    if scores[name] < threshold:
                        mask[sender, receiver] = False
                        tester.remove(sender)
                        if stop_at and graph.live(mask).sum() <= stop_at:
                            due[:] = False
                            break
                    bar.set_postfix_str(f"{graph.receivers[receiver]}, {mask.sum()} edges", False)
                    bar.update(work[sender, receiver])
                    work[sender, receiver] = 0
                bar.update(work[:, receiver].sum())
                mask = graph.live(mask)
        return Found(
            mask, {name: scores[name] for name in graph.names(mask) if name in scores}, threshold
        )

    def _drop(self, sender: int, threshold: float) -> float:
        drops = np.empty(0)
        for number in range(self._batch_count):
            drops = np.append(drops, self._tester.drops(sender, number))
            if not self._task.settings.exact and is_settled(
                drops, threshold, len(self._task.mining)
            ):
                break
        return float(drops.mean())

    def _safe(self, start: Found, threshold: float) -> Mask:
        if self._task.settings.exact:
            return self._graph.empty()
        strong = (name for name, drop in start.scores.items() if drop >= _SAFELY_ABOVE * threshold)
        return self._graph.mask(strong)

    def _work(self, due: Mask, threshold: float) -> np.ndarray:
        """For the time estimate: a test reruns what follows its receiver, unless it is recalled."""
        work = due * np.arange(self._graph.logits + 1, 0, -1)
        for edge in np.argwhere(due):
            if f"{threshold!r} {self._graph.edge_name(*edge)}" in self._task.journal:
                work[tuple(edge)] = 0
        return work
