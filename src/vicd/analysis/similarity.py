"""What the circuits of different classes share (the paper's Figs. 5, 10 and 15)."""

from collections.abc import Iterator

import numpy as np

from vicd.analysis.groups import Group
from vicd.analysis.overlap import chance_jaccard, edge_sets, jaccard
from vicd.core.outline import Outline, Values

PARTS = ("a_only", "b_only", "both", "neither")


def similarity(group: Group[Outline]) -> Iterator[Values]:
    """The mean overlap of two classes' runs, and that of their cores: the edges in all runs."""
    names, by_class = list(group.classes), list(map(edge_sets, group.classes.values()))
    if len(names) < 2:
        return
    sets, counts = np.vstack(by_class), np.array(list(map(len, by_class)))
    cores, starts = np.array([own.min(0) for own in by_class]), np.cumsum(counts) - counts
    of_cores = jaccard(cores, cores), chance_jaccard(cores, cores)
    for place, own in enumerate(by_class[:-1]):
        later = slice(place + 1, None)
        offsets, others = starts[later] - starts[place + 1], sets[starts[place + 1] :]
        means = (
            np.add.reduceat(overlap(own, others).mean(0), offsets) / counts[later]
            for overlap in (jaccard, chance_jaccard)
        )
        columns = np.array([*means, *(matrix[place, later] for matrix in of_cores)]).T.tolist()
        for other, values in zip(names[later], columns, strict=True):
            keys = "jaccard", "chance", "core_jaccard", "core_chance"
            yield {"target": names[place], "other": other, **dict(zip(keys, values, strict=True))}


def binary_parts(group: Group[Outline]) -> Iterator[Values]:
    """A two-class circuit's edges, by which class has them in any of its own runs."""
    classes = group.classes
    for targets, runs in group.runs.items():
        if len(targets) == 2 and classes.keys() >= set(targets):
            a, b = (edge_sets(classes[name]).any(0) for name in targets)
            parts, sets = np.array([a & ~b, b & ~a, a & b, ~a & ~b]), edge_sets(runs)
            found, by_chance = (sets @ parts.T).mean(0), parts.mean(1) * sets.sum(1).mean()
            yield {
                "a": targets[0],
                "b": targets[1],
                "runs": len(runs),
                **dict(zip(PARTS, found.tolist(), strict=True)),
                **{f"chance_{p}": n for p, n in zip(PARTS, by_chance.tolist(), strict=True)},
            }
