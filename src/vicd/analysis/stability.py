"""How far repeated runs for one target agree (the paper's Figs. 11 to 13)."""

from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np

from vicd.analysis.groups import Group
from vicd.analysis.overlap import (
    chance_counts,
    chance_jaccard,
    distinct_pairs,
    edge_sets,
    jaccard,
    shared_photos,
)
from vicd.core.graph import Graph
from vicd.core.outline import Outline, Values

KINDS = ("unstable", "borderline", "stable")
_BINS = 10


def stability(group: Group[Outline]) -> Iterator[Values]:
    for runs in _repeated(group):
        sets = edge_sets(runs)
        overlaps, sizes = distinct_pairs(jaccard(sets, sets)), sets.sum(1, dtype=float)
        yield {
            "target": runs[0].target,
            "runs": len(runs),
            "edges": float(sizes.mean()),
            "edges_sd": float(sizes.std(ddof=1)),
            "jaccard": float(overlaps.mean()),
            "jaccard_sd": float(overlaps.std()),
            "chance": float(distinct_pairs(chance_jaccard(sets, sets)).mean()),
            "core_edges": int(sets.all(0).sum()),
            "chance_core_edges": float(chance_counts(sets)[-1] * sets.shape[1]),
            "shared_photos": shared_photos(runs),
        }


def inclusion(group: Group[Outline]) -> Iterator[Values]:
    """Of the edges that some run has, the share that is in each tenth of the runs."""
    found, expected = np.zeros((2, _BINS))
    for runs in _repeated(group):
        sets, counts = edge_sets(runs), np.arange(1, len(runs) + 1)
        bins = np.minimum(counts * _BINS // len(runs), _BINS - 1)
        found += np.bincount(bins, _edges_by_count(sets), _BINS)
        expected += np.bincount(bins, chance_counts(sets)[1:] * sets.shape[1], _BINS)
    for place in range(_BINS if found.any() else 0):
        yield {
            "frequency_from": place / _BINS,
            "frequency_to": (place + 1) / _BINS,
            "share": float(found[place] / found.sum()),
            "chance": float(expected[place] / expected.sum()),
        }


def edge_types(group: Group[Outline]) -> Iterator[Values]:
    """Of each type's edges that some run has, the shares in under half and over 90% of them."""
    shares: dict[str, list[np.ndarray]] = {}
    for runs in _repeated(group):
        sets, types = edge_sets(runs), _types(runs[0].graph)
        frequencies = np.arange(1, len(runs) + 1) / len(runs)
        kinds = (frequencies >= 0.5).astype(int) + (frequencies > 0.9)
        by_chance = np.bincount(kinds, chance_counts(sets)[1:], len(KINDS))
        for name in np.unique(types[sets.any(0)]):
            found = np.bincount(kinds, _edges_by_count(sets[:, types == name]), len(KINDS))
            row = np.append(found / found.sum(), by_chance[-1] / by_chance.sum())
            shares.setdefault(str(name), []).append(row)
    for name, rows in sorted(shares.items()):
        means = np.mean(rows, axis=0).tolist()
        yield {"type": name, **dict(zip((*KINDS, "chance_stable"), means, strict=True))}


def _repeated(group: Group[Outline]) -> Iterator[Sequence[Outline]]:
    return (runs for runs in group.runs.values() if len(runs) > 1)


def _edges_by_count(sets: np.ndarray) -> np.ndarray:
    """How many edges are in exactly 1, 2, … of the runs."""
    return np.bincount(sets.sum(0).astype(int), minlength=len(sets) + 1)[1:]


@cache
def _types(graph: Graph) -> np.ndarray:
    senders = [{"i": "input", "a": "head", "m": "MLP"}[name[0]] for name in graph.senders]
    receivers = [{"a": "attention", "m": "MLP", "l": "logits"}[name[0]] for name in graph.receivers]
    return np.array([f"{senders[s]} to {receivers[r]}" for s, r in np.argwhere(graph.full())])
