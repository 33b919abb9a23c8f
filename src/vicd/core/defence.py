"""A defence: a direction for each sender, and how much of it to take off each edge."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from jaxtyping import Float

from vicd.core.errors import InputError
from vicd.core.files import PathLike
from vicd.core.model_card import ModelCard
from vicd.core.results import UsedPair
from vicd.core.steering_results import DefenceEvaluation, Goal, Steering


@dataclass(frozen=True, eq=False, repr=False)
class Defence:
    model: ModelCard
    input_shape: tuple[int, ...]
    goal: Goal
    targets: tuple[int, ...]
    directions: Float[np.ndarray, "sender token width"]
    weights: Float[np.ndarray, "sender receiver"]
    """Each edge's share of `strength`. They are all 0 or 1 in the paper's method."""
    strength: float
    other_class: int | None = None
    """The class that it separates from the target."""
    used: tuple[UsedPair, ...] = ()
    """The pairs that shaped it or its circuit. No evaluation counts their photos."""
    steering: Steering | None = None
    evaluation: DefenceEvaluation | None = None

    @property
    def strengths(self) -> Float[np.ndarray, "sender receiver"]:
        return self.strength * self.weights

    @property
    def edges(self) -> tuple[str, ...]:
        return self.model.graph.names(self.weights > 0)

    @property
    def target(self) -> str:
        return ", ".join(self.model.class_names(self.targets))

    def at(self, strength: float) -> Self:
        """At another strength, without what was measured at this one."""
        if not 0 <= strength < np.inf:
            raise InputError(f"--strength must be 0 or more, not {strength}.")
        return replace(self, strength=strength, steering=None, evaluation=None)

    def save(self, path: PathLike, *, force: bool = False) -> None:
        """Write one safetensors file. Replacing a different file takes `force`."""
        from vicd.core.defence_file import save_defence

        save_defence(self, path, force=force)

    def __repr__(self) -> str:
        return (
            f"<Defence to {self.goal} {self.target} in {self.model.name}: "
            f"{len(self.edges)} edges at strength {self.strength:g}>"
        )
