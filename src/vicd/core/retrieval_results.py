"""Retrieval scores, plain and steered."""

import numpy as np

from vicd.core.settings import Record
from vicd.core.steering_results import Table


class Recall(Record):
    r1: float
    r5: float
    r10: float
    rmean: float
    rsms: float
    """The share of images whose best caption is an altered one."""


class RetrievalRow(Record):
    name: str
    strength: float
    runs: tuple[Recall, ...]
    """One for each defence of this target."""


class Retrieval(Record):
    images: int
    true_captions: int
    altered_captions: int
    rows: tuple[RetrievalRow, ...]
    """The plain model's is first."""

    def table(self) -> Table:
        rows: Table = [("", "strength", "R@1", "R@5", "R@10", "mean", "RSMS")]
        for row in self.rows:
            by_score = 100 * np.array([list(dict(run).values()) for run in row.runs]).T
            cells = (
                f"{own.mean():.2f}" + (f" ± {own.std(ddof=1):.2f}" if len(own) > 1 else "")
                for own in by_score
            )
            rows.append((row.name, f"{row.strength:g}", *cells))
        return rows
