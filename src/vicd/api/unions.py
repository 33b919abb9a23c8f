"""Testing the unions of two classes' circuits, for `compare` and for studies."""

from collections.abc import Sequence

import torch

from vicd.core.circuit import Circuit
from vicd.core.outline import Values
from vicd.data.pairs import Pairs
from vicd.engine.hardware import Hardware
from vicd.engine.patching import Engine
from vicd.evaluation.selection import Selector
from vicd.evaluation.unions import judge_unions
from vicd.models.model import Model


@torch.no_grad()
def union_rows(
    model: Model, couples: Sequence[tuple[Circuit, Circuit]], pairs: Pairs, hardware: Hardware
) -> list[Values]:
    """All couples are of the same two classes."""
    unions, first = [one | other for one, other in couples], couples[0][0]
    engine = Engine(model.vit, hardware)
    selector = Selector(model, engine, pairs, unions[0].targets, first.has_paper_filter)
    names = dict(zip("ab", unions[0].target_names, strict=True))
    return [{**names, "union": n, **row} for n, row in enumerate(judge_unions(selector, unions))]
