"""A circuit: a set of edges in one model, with all that is known about it."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from vicd.core.errors import InputError
from vicd.core.files import PathLike
from vicd.core.graph import Mask
from vicd.core.heat_maps import HeatMaps
from vicd.core.model_card import ModelCard
from vicd.core.ordering import best_edges, led_by, named_order, order_names
from vicd.core.results import Discovery, Evaluation, Sample, UsedPair


@dataclass(frozen=True, repr=False)
class Circuit:
    """Two circuits are equal when their model, targets and edges are."""

    model: ModelCard
    targets: tuple[int, ...]
    edges: tuple[str, ...]
    used: tuple[UsedPair, ...] = field(default=(), compare=False)
    """The pairs that shaped this circuit. No evaluation counts their photos."""
    scores: Mapping[str, float] = field(default_factory=dict, compare=False)
    """How much worse the circuit did without each edge. See docs/method.md for each method."""
    order: tuple[str, ...] = field(default=(), compare=False)
    """All of the graph's edges as the method ranked them, this circuit's first."""
    discovery: Discovery | None = field(default=None, compare=False)
    evaluation: Evaluation | None = field(default=None, compare=False)
    samples: tuple[Sample, ...] = field(default=(), compare=False)
    thumbnails: np.ndarray | None = field(default=None, compare=False)
    """The samples' pictures, as [sample, side, height, width, channel]."""
    heat: HeatMaps | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "edges", self.model.graph.names(self.mask))

    @property
    def mask(self) -> Mask:
        return self.model.graph.mask(self.edges)

    @property
    def target_names(self) -> tuple[str, ...]:
        return self.model.class_names(self.targets)

    @property
    def target(self) -> str:
        return ", ".join(self.target_names)

    @property
    def has_paper_filter(self) -> bool:
        return self.discovery is not None and self.discovery.settings.paper_filter

    def with_edges(self, edges: Iterable[str]) -> Self:
        """Other edges for the same model and targets, without what was measured for these."""
        return type(self)(self.model, self.targets, tuple(edges), self.used)

    def resized(self, edges: int) -> Self:
        """The circuit at another point of this one's curve."""
        if not self.order:
            raise InputError("This circuit has no order of edges. `vicd discover` stores one.")
        graph = self.model.graph
        order = named_order(graph, self.order)
        mask = best_edges(graph, order, edges)
        ranked = order_names(graph, led_by(mask, order))
        return replace(self.with_edges(graph.names(mask)), order=ranked)

    def live(self) -> Self:
        """Without the edges that lie on no path from `input` to `logits`."""
        graph = self.model.graph
        edges = graph.names(graph.live(self.mask))
        return self if edges == self.edges else self.with_edges(edges)

    def save(self, path: PathLike, *, force: bool = False) -> None:
        """Write the circuit as JSON. Replacing a different file takes `force`."""
        from vicd.core.circuit_file import save_circuit

        save_circuit(self, path, force=force)

    def _combine(self, other: Self, edges: set[str]) -> Self:
        self.model.require_same(other.model, "Only circuits of one model can be combined.")
        if self.model.head and not self.model.has_head_of(other.model):
            raise InputError(
                "These circuits were found with different labels, prompts or probes, so their "
                "classes cannot be matched. Find both with one set of labels, or on one folder."
            )
        return replace(
            self.with_edges(edges),
            targets=tuple(dict.fromkeys(self.targets + other.targets)),
            used=tuple(dict.fromkeys(self.used + other.used)),
        )

    def __or__(self, other: Self) -> Self:
        return self._combine(other, set(self) | set(other))

    def __and__(self, other: Self) -> Self:
        return self._combine(other, set(self) & set(other))

    def __sub__(self, other: Self) -> Self:
        return self._combine(other, set(self) - set(other))

    def __len__(self) -> int:
        return len(self.edges)

    def __iter__(self) -> Iterator[str]:
        return iter(self.edges)

    def __repr__(self) -> str:
        total = self.model.graph.total_edges
        return f"<Circuit for {self.target} in {self.model.name}: {len(self)} of {total} edges>"

    def _repr_svg_(self) -> str:
        from vicd.reporting.notebook import circuit_svg

        return circuit_svg(self)
