"""Gate gradients for pairs that come up again and again, within the memory that there is."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial

import torch
from jaxtyping import Float
from torch import Tensor

from vicd.core.graph import Mask
from vicd.engine.gating import GatedModel, PerEdge
from vicd.engine.memory import release_freed_memory
from vicd.engine.patching import Batch, Engine
from vicd.models.vit import Logits, Pixels


class GatedPairs[Key: Hashable]:
    def __init__(self, engine: Engine, pixels: Callable[[Key], tuple[Pixels, Pixels]]) -> None:
        self._engine, self._pixels = engine, pixels
        self._size = engine.footprint.gradient_batch_size()
        self._capacity = engine.footprint.baselines_to_keep(self._size)
        self._kept: dict[Key, Batch] = {}
        self._model: GatedModel | None = None

    def restrict(self, live: Mask) -> None:
        """From now on, compute only the nodes of this circuit."""
        self._model = None  # Its tables go before the new ones come.
        release_freed_memory()
        self._model = GatedModel(self._engine, live, self._size)

    def gradients(
        self,
        pairs: Sequence[Key],
        gates: PerEdge,
        loss: Callable[[Sequence[Key], Logits], Float[Tensor, " pair"]],
    ) -> tuple[Logits, PerEdge]:
        assert self._model is not None and len(pairs) % self._size == 0
        results = []
        for start in range(0, len(pairs), self._size):
            part = slice(start, start + self._size)
            batch = Batch.join([self._baseline(pair) for pair in pairs[part]])
            results.append(self._model.gradients(batch, gates[part], partial(loss, pairs[part])))
        logits, gradients = zip(*results, strict=True)
        return torch.cat(logits).cpu(), torch.cat(gradients)

    def _baseline(self, pair: Key) -> Batch:
        """One pair at a time, so that not even its rounding depends on what else was drawn."""
        batch = self._kept.get(pair) or self._engine.load(*self._pixels(pair))[0]
        if len(self._kept) < self._capacity:
            self._kept[pair] = batch
        return batch
