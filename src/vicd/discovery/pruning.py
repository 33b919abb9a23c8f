"""One sweep of the paper's pruning: from the last receiver back, drop what matters little."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from vicd.core.files import digest
from vicd.core.graph import Mask
from vicd.core.ordering import Order, led_by, order_names
from vicd.core.progress import advance_to, progress_bar
from vicd.discovery.early_stopping import is_settled
from vicd.discovery.task import Found, Task
from vicd.engine.edge_tests import EdgeTester, MiningBatch
from vicd.evaluation.measures import Scores
from vicd.evaluation.selection import Case
from vicd.models.vit import Logits

_SAFELY_ABOVE = 1.5
"""An edge that last scored this many thresholds is not tested again, unless `exact`."""

Score = Callable[[Sequence[Case], Logits], Scores]
BatchScores = dict[int, list[float]]


class Pruner:
    def __init__(self, task: Task, cases: Sequence[Case], score: Score, exact: bool) -> None:
        self._journal, self._graph, self._exact = task.journal, task.graph, exact
        self._pairs = len(cases)
        self._batches = [
            MiningBatch(
                digest(*(case.pair.name for case in batch)),
                partial(task.selector.pixels, batch),
                partial(score, batch),
            )
            for batch in task.selector.batches(cases)
        ]
        self._tester = EdgeTester(task.selector.engine, self._batches)

    def sweep(
        self,
        start: Found,
        threshold: float,
        stop_at: int = 0,
        judged_by: Callable[[np.ndarray], float] = np.mean,
    ) -> Found:
        """Prune `start`, until every edge has had its turn or `stop_at` edges are left."""
        graph, mask, effects = self._graph, start.mask.copy(), dict(start.scores)
        due = mask & ~self._safe(start, threshold)
        # For the time estimate: a test reruns what follows its receiver.
        work = due * np.arange(graph.logits + 1, 0, -1)
        self._opening = mask.tobytes()
        current: BatchScores = {}
        with progress_bar("Testing edges", work.sum(), counted=False) as bar:
            for sender, receiver in self._turns(mask, due):
                known = len(self._journal)
                drops, trial = self._test(mask, sender, receiver, threshold, current)
                effects[graph.edge_name(sender, receiver)] = float(drops.mean())
                if judged_by(drops) < threshold:
                    mask[sender, receiver] = False
                    self._tester.remove(sender)
                    # Batches that the test did not reach are scored again when next needed.
                    current = trial
                    if stop_at and graph.live(mask).sum() <= stop_at:
                        break
                bar.set_postfix_str(f"{graph.receivers[receiver]}, {mask.sum()} edges left", False)
                done = work[:, receiver + 1 :].sum() + work[sender:, receiver].sum()
                advance_to(bar, done, free=len(self._journal) == known)
            advance_to(bar, work.sum())
        mask = graph.live(mask)
        kept = {name: effects[name] for name in graph.names(mask) if name in effects}
        return Found(mask, kept, self._reordered(start, mask, effects))

    def _reordered(self, start: Found, mask: Mask, effects: dict[str, float]) -> Order:
        """The kept edges by effect, then the removed ones, then those that `start` lacked."""
        names = order_names(self._graph, start.order)
        weakness = [-effects.get(name, -np.inf) for name in names]
        by_effect = start.order[np.argsort(weakness, kind="stable")]
        return led_by(mask, led_by(start.mask, by_effect))

    def _turns(self, mask: Mask, due: Mask) -> Iterator[tuple[int, int]]:
        """The edges to test, in the paper's order. Dead edges leave `mask` untested."""
        self._tester.begin(mask)
        for receiver in reversed(range(self._graph.logits + 1)):
            mask &= self._graph.live(mask)
            if senders := np.flatnonzero(due[:, receiver] & mask[:, receiver]).tolist():
                self._tester.focus(mask, receiver)
            for sender in reversed(senders):
                yield sender, receiver

    def _test(
        self, mask: Mask, sender: int, receiver: int, threshold: float, current: BatchScores
    ) -> tuple[np.ndarray, BatchScores]:
        """Each tested pair's fall in score without one edge, and the scores behind it."""
        # Keys name the circuit and not the threshold, so that sweeps share what they can.
        circuit = digest(self._opening, mask.tobytes(), str(receiver))

        def scores(number: int, without: int | None) -> list[float]:
            measure = partial(self._tester.scores, number, without)
            key = f"{circuit} {without} {self._batches[number].name}"
            return self._journal.recall(key, measure)

        drops, trial, depth = np.empty(0), {}, 1 - receiver / self._graph.logits
        for number in range(len(self._batches)):
            if number not in current:
                current[number] = scores(number, None)
            trial[number] = scores(number, sender)
            drops = np.append(drops, np.subtract(current[number], trial[number]))
            if not self._exact and is_settled(drops, threshold, self._pairs, depth):
                break
        return drops, trial

    def _safe(self, start: Found, threshold: float) -> Mask:
        if self._exact:
            return self._graph.empty()
        strong = (name for name, drop in start.scores.items() if drop >= _SAFELY_ABOVE * threshold)
        return self._graph.mask(strong)
