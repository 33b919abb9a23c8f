"""Every analysis that some circuits allow, as tidy tables."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations
from statistics import fmean, median

import numpy as np

from vicd.analysis.groups import Group, grouped
from vicd.analysis.overlap import Matrix, chance_jaccard, edge_sets, jaccard
from vicd.analysis.similarity import binary_parts, similarity
from vicd.analysis.stability import edge_types, inclusion, stability
from vicd.core.graph import require_one_shape
from vicd.core.outline import Outline, Value, Values

Rows = list[Values]
ANALYSES: dict[str, Callable[[Group[Outline]], Iterable[Values]]] = {
    "stability": stability,
    "inclusion": inclusion,
    "edge_types": edge_types,
    "similarity": similarity,
    "binary": binary_parts,
}
_MOST_IN_OVERLAP_TABLE = 100
_GOALS = ("edges", "false_fire", "agreement")
"""Settings that have the names of figures."""


@dataclass(frozen=True, repr=False)
class Findings:
    title: str
    circuits: Sequence[Outline]
    measured: Mapping[str, Rows] = field(default_factory=dict)
    """The tables that took a model to make. A row's `circuit` puts it in that one's group."""
    notes: tuple[str, ...] = ()

    @cached_property
    def groups(self) -> list[Group[Outline]]:
        return grouped(self.circuits)

    @cached_property
    def jaccard(self) -> Matrix:
        """Of every two circuits, in the order in which they were given."""
        return jaccard(self._sets, self._sets)

    @cached_property
    def chance(self) -> Matrix:
        """What `jaccard` would be for random edges."""
        return chance_jaccard(self._sets, self._sets)

    @cached_property
    def tables(self) -> dict[str, Rows]:
        """Each is a list of rows, as `pandas.DataFrame` takes it. Empty ones are left out."""
        names = "summary", "circuits", "curves", *ANALYSES
        tables: dict[str, Rows] = {name: [] for name in names}
        measured = self._measured_by_group()
        for group in self.groups:
            own = {name: list(analyse(group)) for name, analyse in ANALYSES.items()}
            runs, label = group.members, group.label()
            unions = [row for row in measured.get("unions", ()) if row.get("group") == label]
            own["summary"] = [_summary(runs, own["stability"], own["similarity"], unions)]
            own["circuits"], own["curves"] = list(map(_circuit_row, runs)), list(_curves(runs))
            for name, rows in own.items():
                tables[name] += ({"group": label} | row for row in rows)
        shapes = {circuit.graph for circuit in self.circuits}
        if len(self.circuits) <= _MOST_IN_OVERLAP_TABLE and len(shapes) == 1:
            tables["overlap"] = list(self._overlaps())
        return {name: rows for name, rows in (tables | measured).items() if rows}

    def _measured_by_group(self) -> dict[str, Rows]:
        group_of: dict[Value, Values] = {
            run.name: {"group": group.label()} for group in self.groups for run in group.members
        }
        return {
            name: [group_of.get(row.get("circuit"), {}) | row for row in rows]
            for name, rows in self.measured.items()
        }

    @cached_property
    def _sets(self) -> np.ndarray:
        require_one_shape(circuit.graph for circuit in self.circuits)
        return edge_sets(self.circuits)

    def _overlaps(self) -> Iterator[Values]:
        for (row, one), (column, other) in combinations(enumerate(self.circuits), 2):
            yield {
                "circuit": one.name,
                "other": other.name,
                "shared_edges": int(self._sets[row] @ self._sets[column]),
                "jaccard": float(self.jaccard[row, column]),
                "chance": float(self.chance[row, column]),
            }

    def __repr__(self) -> str:
        return f"<Findings on {len(self.circuits)} circuits: {', '.join(self.tables)}>"

    def _repr_html_(self) -> str:
        from vicd.reporting.notebook import findings_html

        return findings_html(self)


def _circuit_row(run: Outline) -> Values:
    settings = {key + "_asked" * (key in _GOALS): value for key, value in run.settings.items()}
    return {"circuit": run.name, "target": run.target, **settings, "edges": run.size, **run.figures}


def _curves(runs: Sequence[Outline]) -> Iterator[Values]:
    for run in runs:
        yield from ({"circuit": run.name, "target": run.target} | vars(p) for p in run.curve)


def _summary(runs: Sequence[Outline], within: Rows, between: Rows, unions: Rows) -> Values:
    def column(rows: Iterable[Values], key: str) -> list[float]:
        return [float(value) for row in rows if (value := row.get(key)) is not None]

    figures = [run.figures for run in runs]
    medians = {
        "edges": [float(run.size) for run in runs],
        **{key: column(figures, key) for key in ("accuracy", "agreement", "false_fire")},
        "edges_for_90%": [_size_for(run, 0.9) for run in runs if run.curve],
    }
    means = {
        "jaccard_runs": column(within, "jaccard"),
        "chance_runs": column(within, "chance"),
        "shared_photos": column(within, "shared_photos"),
        "jaccard_classes": column(between, "jaccard"),
        "chance_classes": column(between, "chance"),
        "union_two_class": column(unions, "two_class"),
        "random_two_class": column(unions, "random_two_class"),
    }
    return {
        "circuits": len(runs),
        **{key: median(values) for key, values in medians.items() if values},
        **{key: fmean(values) for key, values in means.items() if values},
    }


def _size_for(run: Outline, accuracy: float) -> float:
    """Where its curve first reaches this accuracy, between two points on a log scale."""
    sizes = [max(point.edges, 1) for point in run.curve]
    reached = np.maximum.accumulate([point.accuracy for point in run.curve])
    after = min(int(np.searchsorted(reached, accuracy)), len(sizes) - 1)
    around = slice(max(after - 1, 0), after + 1)
    return float(np.exp(np.interp(accuracy, reached[around], np.log(sizes[around]))))
