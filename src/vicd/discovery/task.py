"""What every method is given, and what it returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import torch

from vicd.core.graph import Graph, Mask
from vicd.core.journal import Journal
from vicd.core.ordering import Order
from vicd.core.results import Point, Sweep
from vicd.core.settings import Settings
from vicd.discovery.criteria import Criterion
from vicd.evaluation.measures import Scores
from vicd.evaluation.selection import Case, Selector, sides
from vicd.models.vit import Logits


@dataclass(frozen=True)
class Task:
    """A method never sees a test pair."""

    settings: Settings
    criterion: Criterion | None
    """None leaves the learned method to its own."""
    selector: Selector
    journal: Journal
    mining: Sequence[Case]
    validation: Sequence[Case] = ()
    mining_negatives: Sequence[Case] = ()
    validation_negatives: Sequence[Case] = ()

    @property
    def graph(self) -> Graph:
        return self.selector.engine.graph

    def score(self, cases: Sequence[Case], logits: Logits) -> Scores:
        assert self.criterion is not None
        targets = torch.tensor([case.target for case in cases], device=logits.device)
        return self.criterion(logits, targets, sides(cases)[0].to(logits.device))

    def whole_effect(self) -> float:
        """How far the criterion falls from all edges to none."""
        full, empty = (self.score(self.mining, logits) for logits in sides(self.mining))
        return float((full - empty).mean())

    def criterion_is_flat(self) -> bool:
        """True of a divergence, which falls with the square of a step from the full model."""
        full = sides(self.mining)[0]
        step = 0.01 * torch.randn(full.shape, generator=torch.Generator().manual_seed(0))
        down, level, up = (self.score(self.mining, full + sign * step) for sign in (-1, 0, 1))
        return bool((up - down).abs().sum() < (up + down - 2 * level).abs().sum())


@dataclass(frozen=True)
class Found:
    mask: Mask
    scores: Mapping[str, float]
    order: Order
    """All of the graph's edges, best first. Those of `mask` lead."""
    chosen: Sweep | None = None
    sweeps: tuple[Sweep, ...] = ()
    tried: tuple[Point, ...] = ()
    """The sizes that were measured on validation pairs."""

    @property
    def size(self) -> int:
        return int(self.mask.sum())
