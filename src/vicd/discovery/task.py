"""What every method is given, and what it returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import torch

from vicd.core.files import digest
from vicd.core.graph import Mask
from vicd.core.journal import Journal
from vicd.core.results import Sweep
from vicd.core.settings import Settings
from vicd.discovery.criteria import CRITERIA, Scores
from vicd.engine.edge_tests import MiningBatch
from vicd.evaluation.selection import Case, Selector
from vicd.models.vit import Logits


@dataclass(frozen=True)
class Task:
    """A method never sees a test pair."""

    settings: Settings
    selector: Selector
    mining: Sequence[Case]
    validation: Sequence[Case]
    journal: Journal

    def mining_batches(self) -> list[MiningBatch]:
        return [
            MiningBatch(
                digest(*(case.pair.name for case in cases)),
                partial(self.selector.pixels, cases),
                partial(self.score, cases),
            )
            for cases in self.selector.batches(self.mining)
        ]

    def score(self, cases: Sequence[Case], logits: Logits) -> Scores:
        targets = torch.tensor([case.target for case in cases], device=logits.device)
        full = torch.stack([case.signal for case in cases]).to(logits.device)
        return CRITERIA[self.settings.criterion](logits, targets, full)

    def whole_effect(self) -> float:
        """How far the criterion falls from all edges to none."""
        full = self.score(self.mining, torch.stack([case.signal for case in self.mining]))
        empty = self.score(self.mining, torch.stack([case.baseline for case in self.mining]))
        return float((full - empty).mean())


@dataclass(frozen=True)
class Found:
    mask: Mask
    scores: Mapping[str, float]
    chosen: Sweep | None = None
    sweeps: tuple[Sweep, ...] = ()

    @property
    def size(self) -> int:
        return int(self.mask.sum())
