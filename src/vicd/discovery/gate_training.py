"""Learning an order of the edges by gradient descent.

Each edge has a merit. Its gate is open where that lies well above a bar, closed well below it, and
partly open between. The bar is set so that the gates add up to the circuit's size. Late in a round
the merits are pulled apart and noise grows, until the gates are all but hard.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice

import numpy as np
import torch
from scipy.optimize import brentq
from scipy.special import expit
from torch import Tensor

from vicd.core.ordering import Order
from vicd.core.progress import progress_bar
from vicd.discovery.gate_updates import Balance, Descent, PerPair
from vicd.discovery.objective import Objective, PerGoal
from vicd.discovery.task import Task
from vicd.engine.gated_pairs import GatedPairs
from vicd.evaluation.selection import Case
from vicd.evaluation.statistics import endless
from vicd.models.vit import Logits

PAIRS_PER_STEP = 4
# Tuned on garbage truck, English springer, church and parachute.
_RAMP = 4.0
"""The range of merit over which a gate goes from closed to open."""
_LEARNING_RATE, _NOISE = (0.5, 0.3), (0.15, 0.55)
_SIZE_SPREAD = 0.12
_HARDENING = 5.0  # per round, in its second half
_REPLAN_EVERY = 20


@dataclass(frozen=True)
class Round:
    title: str
    steps: int
    size: float
    first_size: float
    """The size falls from this, and reaches `size` after the share `falls_for` of the steps."""
    falls_for: float = 0.5
    trust: float = 0
    """The merit, at first, of being earlier in the order by a factor of e."""
    hardens: bool = True
    resize: bool = False
    """The size moves to where the mining pairs just meet the goals."""

    def size_at(self, done: float) -> float:
        return _between((self.first_size, self.size), min(1, done / self.falls_for))


class GateTrainer:
    def __init__(self, task: Task) -> None:
        self._task, self._graph, self._objective = task, task.graph, Objective(task)
        selector = task.selector
        self._pairs = GatedPairs[Case](selector.engine, lambda case: selector.pixels([case]))

    def train(self, edges: Order, plan: Round) -> tuple[Order, float]:
        """`edges` reordered so that the first ones make a good circuit, and how many those are."""
        rng = np.random.default_rng([self._task.settings.seed, round(plan.size)])
        merits = -plan.trust * torch.arange(1, len(edges) + 1).log()
        descent, balance = Descent(merits), Balance(plan.steps, plan.resize)
        with progress_bar(plan.title, plan.steps) as bar:
            for step, cases in enumerate(islice(self._draws(rng), plan.steps)):
                done = step / plan.steps
                size = balance.resized(plan.size_at(done), len(edges))
                merits.sub_(_bar(merits, size))
                if plan.hardens and done > 0.5:
                    merits *= math.exp(_HARDENING / plan.steps)
                if step % _REPLAN_EVERY == 0:
                    lowest = _bar(merits, size * math.exp(_SIZE_SPREAD)) - _RAMP
                    self._restrict(edges[(merits > lowest).numpy()])

                # Each pair has a size of its own, so that the sizes nearby work too.
                sizes = size * np.exp(rng.uniform(-_SIZE_SPREAD, _SIZE_SPREAD, len(cases)))
                above = torch.stack([merits - _bar(merits, own) for own in sizes])
                noise = torch.tensor(rng.logistic(0, _between(_NOISE, done), above.shape)).float()
                gates = (0.5 + (above + noise) / _RAMP).clamp(0, 1)
                logits, gradients = self._gradients(cases, edges, gates, balance.weights)
                descent.step(gradients, gates, done, _between(_LEARNING_RATE, done))
                balance.step(self._objective.shortfalls(cases, logits), done)
                bar.set_postfix_str(f"{size:.0f} edges", False)
                bar.update()
        return edges[merits.argsort(descending=True, stable=True).numpy()], size

    def _draws(self, rng: np.random.Generator) -> Iterator[list[Case]]:
        own = endless(self._task.mining, rng)
        others = endless(self._task.mining_negatives or self._task.mining, rng)
        while True:
            yield [case for kind in (own, others) for case in islice(kind, PAIRS_PER_STEP // 2)]

    def _restrict(self, near: Order) -> None:
        """Nodes whose edges are all far below the bar are not computed."""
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


def _bar(merits: Tensor, size: float) -> float:
    """The merit above which about `size` edges are open."""
    values, reach = merits.numpy(), float(merits.abs().max()) + 30
    size = min(size, 0.98 * len(values))
    return brentq(lambda bar: expit(values - bar).sum() - size, -reach, reach, xtol=1e-3)


def _between(ends: tuple[float, float], done: float) -> float:
    return ends[0] * (ends[1] / ends[0]) ** done
