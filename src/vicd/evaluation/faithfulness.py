"""How well a circuit stands in for its model, on pairs that did not shape it."""

from collections.abc import Sequence
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from vicd.core.circuit import Circuit
from vicd.core.errors import InputError
from vicd.core.ordering import named_order
from vicd.core.results import Estimate, Evaluation, describe_counts
from vicd.evaluation.curves import curve
from vicd.evaluation.measures import agreement
from vicd.evaluation.random_circuits import random_circuit
from vicd.evaluation.selection import Case, Selection, Selector, sides
from vicd.evaluation.statistics import mean_cosine, pooled_rate, rate

RANDOM_CIRCUITS = 5
MOST_TEST_PAIRS = 256
"""Where a test only closes other work. `evaluate` takes them all."""
MOST_OTHER_PAIRS = 1000
OTHER_PAIRS_ON_CURVE = 64


def require_pairs(selector: Selector, selection: Selection, split: str, least: int) -> None:
    if len(selection.cases) < least:
        names = ", ".join(map(selector.model.labels.name, selector.targets))
        dropped = f" (left out: {describe_counts(selection.dropped)})" if selection.dropped else ""
        raise InputError(
            f"Too few usable pairs: {selector.pairs.name} has {len(selection.cases)} of {names!r} "
            f"for {split}, and needs at least {least}{dropped}. Add photos of that class, or "
            "assign more to that split in pairs.csv."
        )


def judge(
    selector: Selector, circuit: Circuit, split: str | None = "test", limit: int | None = None
) -> tuple[Evaluation, list[Case]]:
    """The figures, and the cases behind them with the circuit's logits in `patched`."""
    engine, graph, mask = selector.engine, selector.engine.graph, circuit.mask
    size, rng = len(circuit.live()), np.random.default_rng(0)
    randoms = [random_circuit(graph, size, rng) for _ in range(RANDOM_CIRCUITS)]
    used = {pair.photo for pair in circuit.used}

    candidates = selector.candidates(split, without=used)
    own = selector.select("Testing", candidates, limit=limit, circuit=mask)
    require_pairs(selector, own, "test", 1)
    candidates = islice(
        selector.candidates(split, of_targets=False, without=used), MOST_OTHER_PAIRS
    )
    others = selector.select("Testing other classes", candidates, circuit=mask)

    controls = selector.patched(own.cases, [graph.full() & ~mask, *randoms])
    figures = _target_figures(own.cases, controls, circuit.targets)
    if others.cases:
        fired = [int(case.patched.argmax()) in circuit.targets for case in others.cases]
        figures["false_fire"] = rate(fired)
    by_size = None
    if circuit.order:
        order, few = named_order(graph, circuit.order), others.cases[:OTHER_PAIRS_ON_CURVE]
        by_size = curve(selector, order, size, own.cases, few)
    evaluation = Evaluation(
        target=circuit.target,
        edges=size,
        total_edges=graph.total_edges,
        precision=engine.hardware.precision,
        figures=figures,
        dropped=own.dropped,
        dropped_others=others.dropped,
        notes=selector.pairs.notes + (circuit.discovery.notes if circuit.discovery else ()),
        curve=by_size,
    )
    return evaluation, own.cases + others.cases


def _target_figures(
    cases: Sequence[Case], controls: Tensor, targets: Sequence[int]
) -> dict[str, Estimate]:
    wanted = torch.tensor([case.target for case in cases])
    signal, baseline = sides(cases)
    circuit, (knocked_out, *randoms) = torch.stack([c.patched for c in cases]), controls

    def hits(logits: Tensor) -> list[bool]:
        return (logits.argmax(dim=1) == wanted).tolist()

    figures = {
        "accuracy": rate(hits(circuit)),
        "full_accuracy": rate(hits(signal)),
        "empty_accuracy": rate(hits(baseline)),
        "random_accuracy": pooled_rate([hits(logits) for logits in randoms]),
        "knockout_accuracy": rate(hits(knocked_out)),
        "agreement": mean_cosine(agreement(circuit, signal, baseline).tolist()),
    }
    if len(targets) > 1:
        is_target = torch.isin(torch.arange(circuit.shape[1]), torch.tensor(targets))
        figures["accuracy_among_targets"] = rate(hits(circuit.where(is_target, -torch.inf)))
    return figures
