"""Where in some photos a circuit's edges act. docs/method.md has the definitions."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Self

import numpy as np
from jaxtyping import Float, UInt8


@dataclass(frozen=True, eq=False)
class HeatMaps:
    photos: UInt8[np.ndarray, "photo height width 3"]
    """As the model's preprocessing crops them."""
    effects: Float[np.ndarray, "photo edge row column"]
    attention: Float[np.ndarray, "photo sender row column"]

    def arrays(self) -> dict[str, np.ndarray]:
        return {f"heat_{name}": np.ascontiguousarray(array) for name, array in vars(self).items()}

    @classmethod
    def among(cls, arrays: Mapping[str, np.ndarray]) -> Self | None:
        names = [f"heat_{field.name}" for field in fields(cls)]
        return cls(*(arrays[name] for name in names)) if arrays.keys() >= set(names) else None
