"""Overlaps, and what chance would give: edges drawn at random, as many as each circuit has."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from vicd.core.outline import Outline

type Sets = Float[np.ndarray, "set member"]
"""1 where a set has a member."""
type Matrix = Float[np.ndarray, "one other"]


def edge_sets(circuits: Sequence[Outline]) -> Sets:
    return np.array([circuit.kept for circuit in circuits], np.float32)


def jaccard(ones: Sets, others: Sets) -> Matrix:
    return _share_of_union(ones @ others.T, ones, others)


def chance_jaccard(ones: Sets, others: Sets) -> Matrix:
    """At the expected size of the intersection."""
    return _share_of_union(np.outer(ones.sum(1), others.sum(1)) / ones.shape[1], ones, others)


def _share_of_union(both: Matrix, ones: Sets, others: Sets) -> Matrix:
    """Two empty sets are the same set."""
    either = ones.sum(1, dtype=float)[:, None] + others.sum(1) - both
    return np.divide(both, either, out=np.ones_like(either), where=either > 0)


def distinct_pairs(square: Matrix) -> Float[np.ndarray, " pair"]:
    return square[np.triu_indices(len(square), 1)]


def shared_photos(circuits: Sequence[Outline]) -> float | None:
    """The share of one run's mining photos that another run had too."""
    photos = sorted({photo for circuit in circuits for photo in circuit.photos})
    if not photos:
        return None
    places = {photo: place for place, photo in enumerate(photos)}
    sets = np.zeros((len(circuits), len(photos)), np.float32)
    for row, circuit in zip(sets, circuits, strict=True):
        row[[places[photo] for photo in circuit.photos]] = 1
    runs_with = sets.sum(0, dtype=float)
    return float((runs_with * (runs_with - 1)).sum() / (runs_with.sum() * (len(circuits) - 1)))


def chance_counts(sets: Sets) -> Float[np.ndarray, " count"]:
    """The probability that an edge is in exactly 0, 1, 2, … of these circuits."""
    probabilities = np.ones(1)
    for share in sets.mean(axis=1, dtype=float):
        probabilities = np.convolve(probabilities, [1 - share, share])
    return probabilities
