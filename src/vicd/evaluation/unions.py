"""Two classes' circuits, joined and tried as a classifier of the two (the paper's Fig. 14)."""

from collections.abc import Sequence

import numpy as np
import torch

from vicd.core.circuit import Circuit
from vicd.core.outline import Values
from vicd.evaluation.faithfulness import MOST_TEST_PAIRS, require_pairs
from vicd.evaluation.random_circuits import random_circuit
from vicd.evaluation.selection import Selector, sides
from vicd.models.vit import Logits


def judge_unions(selector: Selector, unions: Sequence[Circuit]) -> list[Values]:
    """All on the same test pairs, each beside a random circuit of as many live edges."""
    graph, rng = selector.engine.graph, np.random.default_rng(selector.targets)
    used = {pair.photo for union in unions for pair in union.used}
    candidates = selector.candidates("test", without=used)
    chosen = selector.select("Testing unions", candidates, limit=MOST_TEST_PAIRS)
    require_pairs(selector, chosen, "test", 1)
    wanted, targets = torch.tensor([case.target for case in chosen.cases]), list(selector.targets)

    def accuracy(logits: Logits) -> float:
        return float((logits.argmax(dim=1) == wanted).double().mean())

    def two_class(logits: Logits) -> float:
        """The mean of the two recalls, so that always saying the commoner class scores a half."""
        said = torch.tensor(targets)[logits[:, targets].argmax(dim=1)]
        return float(np.mean([(said[wanted == t] == t).double().mean() for t in wanted.unique()]))

    masks = [union.live().mask for union in unions]
    randoms = [random_circuit(graph, int(mask.sum()), rng) for mask in masks]
    ours, theirs = selector.patched(chosen.cases, masks + randoms).chunk(2)
    return [
        {
            "edges": int(mask.sum()),
            "test_pairs": len(wanted),
            "accuracy": accuracy(logits),
            "random_accuracy": accuracy(random),
            "two_class": two_class(logits),
            "random_two_class": two_class(random),
            "empty_two_class": two_class(sides(chosen.cases)[1]),
        }
        for mask, logits, random in zip(masks, ours, theirs, strict=True)
    ]
