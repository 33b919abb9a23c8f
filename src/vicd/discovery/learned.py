"""The default method: learn gates, choose a size that meets the goals, then test each edge."""

import logging
import math
from dataclasses import replace

import numpy as np

from vicd.core.graph import Mask
from vicd.core.ordering import Order, best_edges, led_by
from vicd.discovery.gate_training import GateTrainer, Round
from vicd.discovery.objective import Objective
from vicd.discovery.pruning import Pruner
from vicd.discovery.sizing import Validator
from vicd.discovery.task import Found, Task

_FIRST_SHARE = 0.75
"""Training starts from a circuit that still works. From a small one it learns shortcuts."""
_GROWTH, _NEARLY_ALL, _SMALLEST_PART = 1.3, 0.9, 0.08
_NEARBY = (0.85, 0.92, 1, 1.07, 1.15, 1.25)
_TESTED_PAIRS = 6  # of the target's, and as many negatives
_NO_HELP = 0.005

log = logging.getLogger(__name__)


def find(task: Task) -> Found:
    rounds, validator, size = _Rounds(task), Validator(task), task.settings.edges
    if size is None:
        mask, order = _smallest_that_holds(task, rounds, validator)
    else:
        order, _ = rounds.first(size)
        mask = best_edges(task.graph, order, size)
    order = rounds.smaller(mask, order)
    del rounds  # Its pairs make room for those of the tests.

    found = _tested(task, mask, order, _NO_HELP)
    pruned = size is None and found.size < mask.sum()
    if pruned and validator.first_that_holds([found.mask]) is None:
        found = _tested(task, mask, order, -math.inf)
    return replace(found, tried=validator.tried)


class _Rounds:
    """Each is logged as it ends, so a resumed run repeats one round at most."""

    def __init__(self, task: Task) -> None:
        self._task, self._trainer = task, GateTrainer(task)
        # A narrow model's steps are cheap, and a small graph needs few.
        most = 480 if task.selector.engine.vit.width <= 256 else 320
        self._steps = task.settings.steps or min(most, 5 * task.graph.total_edges)

    def first(self, size: int | None) -> tuple[Order, float]:
        edges = np.flatnonzero(self._task.graph.full())
        start = _FIRST_SHARE * len(edges)
        goal = min(size or start, len(edges))
        plan = Round("Learning gates", self._steps, goal, max(start, goal), resize=size is None)
        return self._run(edges, plan)

    def larger(self, order: Order, size: float) -> Order:
        start = max(size, _FIRST_SHARE * len(order))
        plan = Round("Learning a larger circuit", math.ceil(self._steps / 3), size, start, trust=2)
        return self._run(order, plan)[0]

    def smaller(self, mask: Mask, order: Order) -> Order:
        """The circuit's own edges first, in an order that makes its parts good circuits too."""
        inside, outside = np.split(led_by(mask, order), [mask.sum()])
        if (size := len(inside)) > 1:
            title, steps = "Learning smaller circuits", math.ceil(self._steps / 4)
            plan = Round(
                title, steps, _SMALLEST_PART * size, 0.8 * size, falls_for=1, trust=5, hardens=False
            )
            inside, _ = self._run(inside, plan)
        return np.concatenate([inside, outside])

    def _run(self, edges: Order, plan: Round) -> tuple[Order, float]:
        def train() -> tuple[list[int], float]:
            order, size = self._trainer.train(edges, plan)
            return order.tolist(), size

        order, size = self._task.journal.recall(repr(plan), train)
        return np.array(order), size


def _smallest_that_holds(task: Task, rounds: _Rounds, validator: Validator) -> tuple[Mask, Order]:
    whole = task.graph.total_edges
    order, size = rounds.first(None)
    growth = _GROWTH
    while (mask := validator.smallest(order, np.multiply(size, _NEARBY))) is None:
        if size >= _NEARLY_ALL * whole:
            return task.graph.full(), order
        size = size * growth if size * growth < whole else (size + whole) / 2
        log.info("No size so far meets the goals, so training goes on at %.0f edges.", size)
        order, growth = rounds.larger(order, size), growth * 1.2
    return mask, order


def _tested(task: Task, mask: Mask, order: Order, least_help: float) -> Found:
    """Vi-CD's sweep on the training loss. It removes the edges that help none of the pairs."""
    count, objective = None if task.settings.exact else _TESTED_PAIRS, Objective(task)
    cases = [*task.mining[:count], *task.mining_negatives[:count]]
    pruner = Pruner(task, cases, lambda cases, logits: -objective.loss(cases, logits), exact=True)
    found = pruner.sweep(Found(mask, {}, order), least_help, judged_by=np.max)
    return replace(found, order=led_by(found.mask, order))
