"""The paper's baselines, which rank all edges at once: EAP, EAP-IG and random."""

import heapq
from collections.abc import Sequence
from functools import partial

import numpy as np
from jaxtyping import Float

from vicd.core.errors import InputError
from vicd.core.graph import Graph
from vicd.core.ordering import Order, best_edges, by_score, led_by
from vicd.core.progress import progress_bar
from vicd.discovery.sizing import Validator
from vicd.discovery.task import Found, Task
from vicd.engine.attribution import attribute
from vicd.evaluation.random_circuits import random_order
from vicd.evaluation.selection import Case

DEFAULT_INTEGRATION_STEPS = 5

EdgeScores = Float[np.ndarray, "sender receiver"]


def eap(task: Task) -> Found:
    if task.criterion_is_flat():
        raise InputError(
            f"--method eap takes its gradient at the full model, where that of "
            f"{task.settings.criterion} is zero. Use --method eap-ig, or another --criterion."
        )
    return _attributed(task, [1.0])


def eap_ig(task: Task) -> Found:
    steps = task.settings.steps or DEFAULT_INTEGRATION_STEPS
    return _attributed(task, [step / steps for step in range(steps)])


def random(task: Task) -> Found:
    return _best_of(task, [random_order(task.graph, np.random.default_rng(task.settings.seed))])


def _attributed(task: Task, shares: Sequence[float]) -> Found:
    graph, selector, total = task.graph, task.selector, np.zeros(task.graph.empty().shape)

    def summed(cases: Sequence[Case]) -> list[list[float]]:
        score = partial(task.score, cases)
        return attribute(selector.engine, *selector.pixels(cases), score, shares).sum(0).tolist()

    size = selector.engine.footprint.gradient_batch_size()
    with progress_bar("Attributing", len(task.mining)) as bar:
        for cases in selector.batches(task.mining, size):
            key = "attribution " + " ".join(case.pair.name for case in cases)
            total += task.journal.recall(key, partial(summed, cases))
            bar.update(len(cases))
    scores = total / len(task.mining)
    orders = [by_score(graph, np.abs(scores)), back_from_logits(graph, np.abs(scores))]
    return _best_of(task, orders, scores)


def back_from_logits(graph: Graph, scores: EdgeScores) -> Order:
    """Always the best edge into a node that already leads to the logits."""
    order, reached = list[int](), set[int]()
    waiting: list[tuple[float, int, int]] = []
    receiver = graph.logits
    while True:
        if receiver >= 0 and receiver not in reached:
            reached.add(receiver)
            for sender in range(graph.upstream(receiver)):
                heapq.heappush(waiting, (-scores[sender, receiver], sender, receiver))
        if not waiting:
            return np.array(order)
        _, sender, into = heapq.heappop(waiting)
        order.append(sender * len(graph.receivers) + into)
        receiver = graph.source_of(sender)


def _best_of(task: Task, orders: Sequence[Order], scores: EdgeScores | None = None) -> Found:
    graph, validator, size = task.graph, Validator(task), task.settings.edges
    masks = [best_edges(graph, o, size) if size else validator.search(o) for o in orders]
    merits = [(p.accuracy if size else -p.edges, p.faithfulness) for p in validator.measure(masks)]
    best = merits.index(max(merits))
    mask = masks[best]
    named = {} if scores is None else {n: float(scores[graph.locate(n)]) for n in graph.names(mask)}
    return Found(mask, named, led_by(mask, orders[best]), tried=validator.tried)
