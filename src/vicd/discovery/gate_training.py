"""Learning an order of the edges by gradient descent.

Each edge has a place, the logarithm of its rank. Its gate is open where that lies well before the
logarithm of the circuit's size, closed well after it, and partly open in a window between. The
window narrows until the gates are all but hard.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from vicd.core.ordering import Order
from vicd.core.progress import progress_bar
from vicd.discovery.gate_updates import Balance, Descent, PerPair
from vicd.discovery.objective import Objective, PerGoal
from vicd.discovery.task import Task
from vicd.engine.gated_pairs import GatedPairs
from vicd.evaluation.selection import Case
from vicd.models.vit import Logits

PAIRS_PER_STEP = 4
_LEAST_FELT = 0.6
"""Edges get a gradient in a window at least this wide, so that they can still swap."""
_REACH, _REPLAN_EVERY = 0.4, 20
_SETTLING_STEPS = 40


@dataclass(frozen=True)
class Round:
    """A pair of numbers holds the first and the last step's, and runs geometrically between."""

    title: str
    window: tuple[float, float]
    learning_rate: tuple[float, float]
    spread: tuple[float, float] = (0.2, 0.1)
    """Each pair has a size of its own within this of the cut, so that nearby sizes work too."""
    scale: tuple[float, float] = (1, 1)
    """Of the size."""
    rounding: tuple[float, float] = (0.1, 1)
    fresh: bool = False
    """Starts from no order, and moves the size to where the mining pairs just meet the goals."""


class GateTrainer:
    def __init__(self, task: Task) -> None:
        self._task, self._graph, self._objective = task, task.graph, Objective(task)
        selector = task.selector
        self._pairs = GatedPairs[Case](selector.engine, lambda case: selector.pixels([case]))

    def train(self, edges: Order, size: float, steps: int, plan: Round) -> tuple[Order, float]:
        """`edges` reordered so that the first `size` make a good circuit, and the last size."""
        rng = np.random.default_rng([self._task.settings.seed, round(size)])
        ranks = torch.arange(1, len(edges) + 1).log()
        places = torch.full_like(ranks, float(ranks.mean())) if plan.fresh else ranks.clone()
        resize = plan.fresh and self._task.settings.edges is None
        descent, balance = Descent(places), Balance(size, len(edges), steps, resize)
        with progress_bar(plan.title, steps) as bar:
            for step, cases in enumerate(islice(self._draws(rng), steps)):
                at = partial(_between, done=step / steps)
                cut = balance.cut + math.log(at(plan.scale))
                window, spread = at(plan.window), at(plan.spread)
                ranked = ranks[places.argsort(stable=True).argsort()]
                places.lerp_(ranked, min(1, 0.1 + step / _SETTLING_STEPS))
                if step % _REPLAN_EVERY == 0:
                    self._restrict(edges[(places < cut + spread + window / 2 + _REACH).numpy()])

                cuts = torch.tensor(cut + rng.uniform(-spread, spread, (len(cases), 1))).float()
                gates = (0.5 + (cuts - places) / window).clamp(0, 1)
                logits, gradients = self._gradients(cases, edges, gates, balance.weights)
                ramp = torch.sigmoid(4 * (cuts - places) / max(window, _LEAST_FELT))
                felt = ramp * (1 - ramp) + 1e-12
                descent.step(gradients, gates, felt, at(plan.rounding), at(plan.learning_rate))
                balance.step(self._objective.shortfalls(cases, logits), step / steps)
                bar.set_postfix_str(f"{math.exp(cut):.0f} edges", False)
                bar.update()
        return edges[places.argsort(stable=True).numpy()], math.exp(balance.cut)

    def _draws(self, rng: np.random.Generator) -> Iterator[list[Case]]:
        def endless(cases: Sequence[Case]) -> Iterator[Case]:
            while True:
                yield from (cases[index] for index in rng.permutation(len(cases)))

        own = endless(self._task.mining)
        others = endless(self._task.mining_negatives or self._task.mining)
        while True:
            yield [case for kind in (own, others) for case in islice(kind, PAIRS_PER_STEP // 2)]

    def _restrict(self, near: Order) -> None:
        """Nodes whose edges are all far behind the cut are not computed."""
        mask = self._graph.empty()
        mask.flat[near] = True
        live = self._graph.live(mask)
        self._pairs.restrict(live if live.any() else self._graph.full())

    def _gradients(
        self, cases: Sequence[Case], edges: Order, gates: Tensor, weights: PerGoal
    ) -> tuple[Logits, PerPair]:
        on_graph = torch.zeros(len(cases), *self._graph.empty().shape)
        on_graph.flatten(1)[:, edges] = gates
        loss = partial(self._objective.loss, weights=weights)
        logits, gradients = self._pairs.gradients(cases, on_graph, loss)
        return logits, gradients.flatten(1)[:, edges]


def _between(ends: tuple[float, float], done: float) -> float:
    return ends[0] * (ends[1] / ends[0]) ** done
