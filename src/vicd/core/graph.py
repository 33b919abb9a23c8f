"""The computation graph: senders, receivers, and masks over the edges between them."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Bool

from vicd.core.errors import InputError

type Mask = Bool[np.ndarray, "sender receiver"]
"""True always means kept."""


@dataclass(frozen=True)
class Graph:
    """Senders and receivers are numbered in the order in which the model computes them.

    Receiver `r` is the input of sublayer `r`: `a0`, `m0`, `a1`, …, and last of all `logits`.
    """

    layers: int
    heads: int

    @cached_property
    def senders(self) -> tuple[str, ...]:
        names = ["input"]
        for layer in range(self.layers):
            names += [f"a{layer}.h{head}" for head in range(self.heads)] + [f"m{layer}"]
        return tuple(names)

    @cached_property
    def receivers(self) -> tuple[str, ...]:
        sublayers = (f"{kind}{layer}" for layer in range(self.layers) for kind in "am")
        return (*sublayers, "logits")

    @property
    def logits(self) -> int:
        return 2 * self.layers

    @cached_property
    def _places(self) -> tuple[dict[str, int], dict[str, tuple[int, int]]]:
        """Each sender's row, and each receiver's column with the rows that feed it."""
        rows = {name: row for row, name in enumerate(self.senders)}
        return rows, {name: (r, self.upstream(r)) for r, name in enumerate(self.receivers)}

    @property
    def total_edges(self) -> int:
        layers, heads = self.layers, self.heads
        return (heads + 1) * layers**2 + (heads + 2) * layers + 1

    def is_attention(self, receiver: int) -> bool:
        return receiver % 2 == 0 and receiver != self.logits

    def upstream(self, receiver: int) -> int:
        """How many senders come before this receiver."""
        layer, is_mlp = divmod(receiver, 2)
        return 1 + layer * (self.heads + 1) + is_mlp * self.heads

    def senders_of(self, receiver: int) -> slice:
        """The senders that are computed from this receiver: a block's heads, or one MLP."""
        return slice(self.upstream(receiver), self.upstream(receiver + 1))

    def source_of(self, sender: int) -> int:
        """The receiver that this sender is computed from, or -1 for `input`."""
        layer, place = divmod(sender - 1, self.heads + 1)
        return 2 * layer + (place == self.heads)

    def empty(self) -> Mask:
        return np.zeros((len(self.senders), len(self.receivers)), dtype=bool)

    def full(self) -> Mask:
        upstream = [self.upstream(receiver) for receiver in range(self.logits + 1)]
        return np.arange(len(self.senders))[:, None] < np.array(upstream)

    def live(self, mask: Mask) -> Mask:
        """The edges that lie on a path from `input` to `logits`. The others have no effect."""
        live = mask.copy()
        for receiver in range(self.logits):
            if not live[:, receiver].any():
                live[self.senders_of(receiver)] = False
        for receiver in reversed(range(self.logits)):
            if not live[self.senders_of(receiver)].any():
                live[:, receiver] = False
        return live

    def reached_from(self, start: int, mask: Mask) -> Bool[np.ndarray, " sender"]:
        """The senders whose output depends on what receiver `start` reads."""
        reached = np.zeros(len(self.senders), dtype=bool)
        for receiver in range(start, self.logits):
            if receiver == start or (reached & mask[:, receiver]).any():
                reached[self.senders_of(receiver)] = True
        return reached

    def edge_name(self, sender: int, receiver: int) -> str:
        return f"{self.senders[sender]}->{self.receivers[receiver]}"

    def names(self, mask: Mask) -> tuple[str, ...]:
        return tuple(self.edge_name(row, column) for column, row in np.argwhere(mask.T).tolist())

    def mask(self, names: Iterable[str]) -> Mask:
        mask = self.empty()
        for name in names:
            mask[self.locate(name)] = True
        return mask

    def locate(self, name: str) -> tuple[int, int]:
        """The sender and the receiver of a named edge."""
        sender, _, receiver = name.partition("->")
        rows, columns = self._places
        column, upstream = columns.get(receiver, (0, 0))
        if (row := rows.get(sender, upstream)) < upstream:
            return row, column
        raise ValueError(
            f"{name!r} is not an edge of a model with {self.layers} layers and {self.heads} "
            "heads. Edges point forward and look like 'input->a3', 'a0.h1->m2' or 'm1->logits'"
        )


def require_one_shape(graphs: Iterable[Graph]) -> None:
    if len(set(graphs)) > 1:
        raise InputError("These circuits' models differ in layers or heads, and so in edges.")
