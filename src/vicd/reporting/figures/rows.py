"""Reading tidy tables for drawing."""

from collections.abc import Iterable

import numpy as np

from vicd.core.grouping import group_by
from vicd.core.outline import Values

MOST_GROUPS, MOST_CLASSES, MOST_CLASS_PAIRS = 6, 20, 45
"""A figure shows the first so many. The tables have all."""


def split(rows: Iterable[Values], *keys: str, most: int | None = None) -> dict[str, list[Values]]:
    parts = group_by(rows, lambda row: " + ".join(str(row.get(key, "")) for key in keys))
    return dict(list(parts.items())[:most])


def column(rows: Iterable[Values], key: str) -> np.ndarray:
    return np.array([row.get(key) for row in rows], float)
