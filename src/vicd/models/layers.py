"""The small layers in which families of ViTs differ."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor, nn


class Mean(nn.Module):
    """The mean of each group of tokens, side by side."""

    def __init__(self, *groups: slice) -> None:
        super().__init__()
        self.groups = groups or (slice(None),)

    def forward(self, stream: Float[Tensor, "batch token width"]) -> Float[Tensor, "batch _"]:
        return torch.cat([stream[:, group].mean(dim=1) for group in self.groups], dim=1)


class UnitLength(nn.Module):
    def forward(self, features: Tensor) -> Tensor:
        return F.normalize(features, dim=-1)


class Gated(nn.Module):
    """SwiGLU and its kin: the first half of the units gates the second."""

    def __init__(self, activation: nn.Module) -> None:
        super().__init__()
        self.activation = activation

    def forward(self, hidden: Tensor) -> Tensor:
        gate, value = hidden.chunk(2, dim=-1)
        return self.activation(gate) * value


class InFloat32(nn.Module):
    """A norm inside a sublayer, whose input may be in bfloat16."""

    def __init__(self, norm: nn.Module) -> None:
        super().__init__()
        self.norm = norm

    def forward(self, values: Tensor) -> Tensor:
        if isinstance(self.norm, nn.Identity):
            return values
        return self.norm(values.float()).to(values.dtype)


class Scoring(nn.Module):
    """What comes between a head's queries and keys and its softmax, beyond their product."""

    rotation: Float[Tensor, "cos_sin head token head_width"] | None
    bias: Float[Tensor, "head query key"] | None

    def __init__(
        self,
        norms: Sequence[nn.Module] = (),
        rotation: Tensor | None = None,
        interleaved: bool = False,
        bias: Tensor | None = None,
    ) -> None:
        """`rotation` turns neighbouring units together if `interleaved`, else the two halves."""
        super().__init__()
        self.norms, self.interleaved = nn.ModuleList(norms), interleaved
        self.register_buffer("rotation", rotation)
        self.register_buffer("bias", bias)

    def forward(
        self, queries: Tensor, keys: Tensor, tokens: slice
    ) -> tuple[Tensor, Tensor, Tensor | None]:
        """`queries` are those of `tokens`."""
        if self.norms:
            queries, keys = self.norms[0](queries), self.norms[1](keys)
        if self.rotation is not None:
            queries = self._rotated(queries, *self.rotation[:, :, tokens])
            keys = self._rotated(keys, *self.rotation)
        return queries, keys, None if self.bias is None else self.bias[None, :, tokens]

    def of_heads(self, heads: slice | list[int], dtype: torch.dtype) -> Scoring:
        rotation = self.rotation
        if rotation is not None:  # Most families turn all heads alike, and hold one table.
            rotation = (rotation if rotation.shape[1] == 1 else rotation[:, heads]).to(dtype)
        bias = None if self.bias is None else self.bias[heads].to(dtype)
        return Scoring(list(self.norms), rotation, self.interleaved, bias)

    def _rotated(self, units: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        shape, side = ((-1, 2), -1) if self.interleaved else ((2, -1), -2)
        first, second = units.unflatten(-1, shape).unbind(side)
        return torch.addcmul(units * cos, torch.stack([-second, first], side).flatten(-2), sin)
