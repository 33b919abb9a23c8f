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

# Tuned on garbage truck, English springer, church and parachute.
_FIRST = Round("Learning gates", (7, 0.1), (0.4, 0.025), rounding=(0.2, 1), fresh=True)
_LARGER = Round("Learning a larger circuit", (4, 0.1), (0.25, 0.025), rounding=(0.2, 1))
_SMALLER = Round(
    "Learning smaller circuits", (0.6, 1.5), (0.06, 0.2), scale=(0.9, 0.1), rounding=(0.5, 0.5)
)
_FIRST_SIZE, _GROWTH = 200, 1.4
_NEARBY = (0.85, 0.92, 1, 1.07, 1.15, 1.25)
_TESTED_PAIRS = 6  # of the target's, and as many negatives
_NO_HELP = 0.005

log = logging.getLogger(__name__)


def find(task: Task) -> Found:
    rounds, validator, size = _Rounds(task), Validator(task), task.settings.edges
    if size is None:
        mask, order = _smallest_that_holds(task, rounds, validator)
    else:
        order, _ = rounds.first(min(size, task.graph.total_edges))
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
        most = 600 if task.selector.engine.vit.width <= 256 else 320
        self._steps = task.settings.steps or min(most, 5 * task.graph.total_edges)

    def first(self, size: float) -> tuple[Order, float]:
        return self._run(np.flatnonzero(self._task.graph.full()), size, self._steps, _FIRST)

    def larger(self, order: Order, size: float) -> Order:
        return self._run(order, size, math.ceil(self._steps / 4), _LARGER)[0]

    def smaller(self, mask: Mask, order: Order) -> Order:
        """The circuit's own edges first, in an order that makes its parts good circuits too."""
        inside, outside = np.split(led_by(mask, order), [mask.sum()])
        if len(inside) > 1:
            inside, _ = self._run(inside, len(inside), math.ceil(self._steps / 4), _SMALLER)
        return np.concatenate([inside, outside])

    def _run(self, edges: Order, size: float, steps: int, plan: Round) -> tuple[Order, float]:
        def train() -> tuple[list[int], float]:
            order, reached = self._trainer.train(edges, size, steps, plan)
            return order.tolist(), reached

        order, reached = self._task.journal.recall(f"{plan.title} {size}", train)
        return np.array(order), reached


def _smallest_that_holds(task: Task, rounds: _Rounds, validator: Validator) -> tuple[Mask, Order]:
    whole = task.graph.total_edges
    order, size = rounds.first(min(_FIRST_SIZE, whole / 2))
    growth = _GROWTH
    while (mask := validator.smallest(order, np.multiply(size, _NEARBY))) is None:
        if (size := size * growth) >= whole:
            return task.graph.full(), order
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
