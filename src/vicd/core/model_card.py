"""Which model a circuit belongs to."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from jaxtyping import Float

from vicd.core.errors import InputError
from vicd.core.graph import Graph
from vicd.core.labels import Labels
from vicd.core.results import UsedPair


@dataclass(frozen=True, repr=False)
class Head:
    """A classifier that vicd has put on a model without one."""

    kind: Literal["zero-shot", "probe"]
    templates: tuple[str, ...] = ()
    prompts: tuple[tuple[str, ...], ...] = ()
    """For each class, those that it has in place of the templates."""
    photos: tuple[UsedPair, ...] = ()
    """What a probe was fitted on."""
    scale: float = field(default=1, compare=False)
    """A zero-shot logit is this times a cosine."""
    matrix: Float[np.ndarray, "label features_and_bias"] | None = field(default=None, compare=False)
    """None if the circuit's safetensors file is lost."""


@dataclass(frozen=True)
class ModelCard:
    name: str
    weights: str
    """A fingerprint of the checkpoint's parameters."""
    graph: Graph
    labels: tuple[str, ...] = field(repr=False)
    preprocessing: Mapping[str, Any] = field(repr=False, hash=False)
    width: int | None = field(default=None, compare=False)
    label_ids: tuple[str, ...] = field(default=(), repr=False, compare=False)
    head: Head | None = field(default=None, repr=False)

    def class_names(self, indices: Iterable[int]) -> tuple[str, ...]:
        return tuple(map(Labels(self.labels).name, indices))

    def require_same(self, other: ModelCard, remedy: str) -> None:
        if (self.weights, self.graph) != (other.weights, other.graph):
            raise InputError(
                f"This was made for {self.name} (weights {self.weights}), but "
                f"{other.name} has other weights ({other.weights}). {remedy}"
            )

    def has_head_of(self, other: ModelCard) -> bool:
        return (self.head, self.labels) == (other.head, other.labels)
