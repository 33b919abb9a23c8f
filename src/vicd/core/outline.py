"""What comparisons need of a circuit. It is small enough to hold many thousands."""

from typing import Self

import numpy as np
from jaxtyping import Bool

from vicd.core.circuit import Circuit
from vicd.core.graph import Graph
from vicd.core.results import Point
from vicd.core.settings import Record

type Value = bool | int | float | str | None
type Values = dict[str, Value]
"""Some settings, or one row of a table."""


class Outline(Record):
    name: str
    targets: tuple[str, ...]
    settings: Values
    layers: int
    heads: int
    bits: str
    """`kept`, in hexadecimal."""
    photos: tuple[str, ...]
    """Those that it was mined on."""
    figures: Values
    curve: tuple[Point, ...]

    @classmethod
    def of(cls, circuit: Circuit, name: str) -> Self:
        card, evaluation = circuit.model, circuit.evaluation
        found = dict(circuit.discovery.settings) if circuit.discovery else {"method": "edited"}
        figures: Values = {}
        if evaluation:
            figures = {key: estimate.value for key, estimate in evaluation.figures.items()}
            figures |= {"test_pairs": evaluation.pairs, "precision": evaluation.precision}
            if curve := evaluation.curve:
                figures |= {"cpr": curve.cpr, "cmd": curve.cmd}
        names = [label.partition(",")[0] for label in card.labels]
        return cls(
            name=name,
            # ImageNet has two classes that are called "crane".
            targets=tuple(
                names[i] + f" ({i})" * (names.count(names[i]) > 1) for i in circuit.targets
            ),
            settings={"model": card.name, "weights": card.weights, **found},
            layers=card.graph.layers,
            heads=card.graph.heads,
            bits=np.packbits(circuit.mask[card.graph.full()]).tobytes().hex(),
            photos=tuple({pair.photo: 0 for pair in circuit.used if pair.split == "mining"}),
            figures=figures,
            curve=evaluation.curve.points if evaluation and evaluation.curve else (),
        )

    @property
    def graph(self) -> Graph:
        return Graph(self.layers, self.heads)

    @property
    def target(self) -> str:
        return " + ".join(self.targets)

    @property
    def size(self) -> int:
        return int(self.bits, 16).bit_count()

    @property
    def kept(self) -> Bool[np.ndarray, " edge"]:
        """In the order of `mask[graph.full()]`."""
        packed = np.frombuffer(bytes.fromhex(self.bits), np.uint8)
        return np.unpackbits(packed, count=self.graph.total_edges).view(bool)
