"""What a search and an evaluation measured, and how those figures read as a table."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from vicd.core.settings import Record, Settings


class Estimate(Record):
    """A mean over `count` pairs, with its 95% confidence interval."""

    value: float
    low: float
    high: float
    count: int
    hits: int | None = None
    """For a rate, the pairs on which it held."""


class Point(Record):
    """The figures of a circuit of one size."""

    edges: int
    accuracy: float
    agreement: float
    false_fire: float | None
    faithfulness: float
    """The target's margin, on a scale from 0 with no edges to 1 with all."""

    def cells(self) -> tuple[str, ...]:
        return (
            f"{self.edges:,}",
            f"{self.accuracy:.1%}",
            f"{self.agreement:.2f}",
            "–" if self.false_fire is None else f"{self.false_fire:.1%}",
            f"{self.faithfulness:.2f}",
        )


class Curve(Record):
    """The figures of a method's best edges, from few to all."""

    points: tuple[Point, ...]
    cpr: float
    cmd: float
    other_pairs: int
    """How many pairs the points' false fire is measured on."""

    def summary(self) -> str:
        return f"CPR {self.cpr:.2f} (higher is better), CMD {self.cmd:.2f} (0 is best)"

    def table(self) -> Sequence[tuple[str, ...]]:
        """With its header."""
        header = "edges", "accuracy", "agreement", "false fire", "faithfulness"
        return [header, *(point.cells() for point in self.points)]


class Figure(NamedTuple):
    """One row of the table of results, as text."""

    name: str
    value: str
    interval: str
    pairs: str
    meaning: str


_FIGURES = {
    "accuracy": ("accuracy", "the circuit says the target"),
    "accuracy_among_targets": ("among targets", "the same, choosing among the targets alone"),
    "full_accuracy": ("full", "accuracy with all edges"),
    "empty_accuracy": ("empty", "accuracy with no edges"),
    "random_accuracy": ("random", "accuracy of random circuits of this size"),
    "knockout_accuracy": ("knock-out", "accuracy with all edges but the circuit's"),
    "agreement": ("agreement", "logits move as the model's do (1 is best)"),
    "false_fire": ("false fire", "says the target for other classes (0% is best)"),
}


class Evaluation(Record):
    """A circuit's figures on test pairs. `figures` holds their intervals and counts."""

    target: str
    edges: int
    total_edges: int
    precision: str
    figures: dict[str, Estimate]
    dropped: dict[str, int]
    """The target's test pairs that were left out, by reason."""
    dropped_others: dict[str, int]
    notes: tuple[str, ...] = ()
    curve: Curve | None = None
    """None for edges that were edited or combined, which have no order."""

    @property
    def pairs(self) -> int:
        return self.figures["accuracy"].count

    @property
    def accuracy(self) -> float:
        return self.figures["accuracy"].value

    @property
    def full_accuracy(self) -> float:
        return self.figures["full_accuracy"].value

    @property
    def empty_accuracy(self) -> float:
        return self.figures["empty_accuracy"].value

    @property
    def random_accuracy(self) -> float:
        return self.figures["random_accuracy"].value

    @property
    def knockout_accuracy(self) -> float:
        return self.figures["knockout_accuracy"].value

    @property
    def agreement(self) -> float:
        return self.figures["agreement"].value

    @property
    def false_fire(self) -> float | None:
        """None when there was no pair of another class to measure it on."""
        return self.figures["false_fire"].value if "false_fire" in self.figures else None

    def to_dict(self) -> dict[str, Any]:
        values = {key: estimate.value for key, estimate in self.figures.items()}
        areas = {key: getattr(self.curve, key, None) for key in ("cpr", "cmd")}
        stored = self.model_dump(mode="json")
        return {"pairs": self.pairs, "false_fire": None, **values, **areas, **stored}

    def headline(self) -> str:
        return (
            f"{self.target}: {self.edges:,} of {self.total_edges:,} edges "
            f"({self.edges / self.total_edges:.1%}), on {self.pairs} test pairs"
        )

    def table(self) -> list[Figure]:
        rows = []
        for key, (name, meaning) in _FIGURES.items():
            if estimate := self.figures.get(key):
                style = ".2f" if key == "agreement" else ".1%"
                interval = f"{estimate.low:{style}} to {estimate.high:{style}}"
                hits = "" if estimate.hits is None else f"{estimate.hits}/"
                value, count = f"{estimate.value:{style}}", f"{hits}{estimate.count}"
                rows.append(Figure(name, value, interval, count, meaning))
            elif key == "false_fire":
                how = "to measure it, evaluate on a folder with other classes"
                rows.append(Figure(name, "unmeasured", "", "0", how))
        return rows

    def remarks(self) -> list[str]:
        groups = {"the target's": self.dropped, "other classes'": self.dropped_others}
        return [
            f"Left out of {whose} test pairs: {describe_counts(counts)}."
            for whose, counts in groups.items()
            if counts
        ] + list(self.notes)

    def _repr_html_(self) -> str:
        from vicd.reporting.notebook import evaluation_html

        return evaluation_html(self)


def describe_counts(counts: dict[str, int]) -> str:
    return "; ".join(f"{count} {reason}" for reason, count in counts.items())


class Sweep(Record):
    """One round of pruning, and the circuit that it left."""

    threshold: float
    from_edges: int
    """All of the graph's, or those that an earlier sweep left."""
    edges: int
    validation_accuracy: float | None = None


class Discovery(Record):
    """How a circuit was found."""

    settings: Settings
    sweeps: tuple[Sweep, ...]
    chosen: Sweep | None
    """The sweep of sequential pruning whose circuit this is."""
    tried: tuple[Point, ...] = ()
    """The sizes that the other methods measured on validation pairs."""
    negatives: str | None = None
    notes: tuple[str, ...] = ()
    """What a reader of any figure of this circuit should know."""
    dropped: dict[str, int]
    """Mining and validation pairs that were looked at and left out, by reason."""
    device: str
    precision: str
    versions: dict[str, str]
    job: str
    """A hash of all that the result depends on."""


class UsedPair(Record):
    pair: str
    photo: str
    split: str


class Sample(Record):
    """A test pair to show, with the top class on each side and under the circuit."""

    pair: str
    is_target: bool
    signal: str
    baseline: str
    circuit: str
