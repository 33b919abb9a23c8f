"""Summing the changes that a receiver's kept edges bring it (the paper's Eq. 3)."""

from collections.abc import Mapping

import numpy as np
import torch
from jaxtyping import Int
from torch import Tensor

from vicd.engine.kernels import FastLinear
from vicd.models.vit import Attention, Output, Stream, ViT

type Changes = dict[int, Output]
"""By sender, its live output minus its baseline output."""


def at_tokens(values: Tensor, tokens: slice, total: int) -> Tensor:
    """A tensor holds either all tokens, or only the readout's and is then already cut."""
    return values[:, tokens] if values.shape[1] == total else values


class Mixer:
    """Adds some senders' changes to a stream, and subtracts others'.

    All heads go through one matrix product, so no head's output is ever held at full width.
    """

    def __init__(
        self, vit: ViT, signs: Int[np.ndarray, " sender"], tokens: slice, dtype: torch.dtype
    ) -> None:
        self._tokens, self._total = tokens, vit.tokens
        self._heads: list[int] = []
        self._direct: list[tuple[int, int]] = []
        columns = []
        for sender in np.flatnonzero(signs).tolist():
            source, sign = vit.graph.source_of(sender), int(signs[sender])
            if source >= 0 and isinstance(sublayer := vit.sublayer(source), Attention):
                self._heads.append(sender)
                columns.append(sign * sublayer.projection(sender - vit.graph.upstream(source)))
            else:
                self._direct.append((sender, sign))
        if columns:
            self._project = FastLinear(torch.cat(columns, dim=1), None, dtype)

    def __call__(self, stream: Stream, changes: Mapping[int, Output]) -> Stream:
        """A new fp32 stream. `stream` itself is left alone."""
        terms = [(self._cut(changes[sender]), sign) for sender, sign in self._direct]
        if self._heads:
            heads = torch.cat([self._cut(changes[sender]) for sender in self._heads], dim=-1)
            terms.append((self._project(heads), 1))
        total = self._cut(stream)
        for number, (term, sign) in enumerate(terms):
            total = total.add_(term, alpha=sign) if number else total.add(term, alpha=sign)
        return total

    def _cut(self, values: Tensor) -> Tensor:
        return at_tokens(values, self._tokens, self._total)
