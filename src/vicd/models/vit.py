"""The one ViT that every source model is converted to.

Each sublayer is split in two. Calling it gives one output per sender, and `write` adds those to
the residual stream. A head's output is taken before the projection, where it is narrow.
"""

from collections.abc import Sequence
from typing import cast

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor, nn

from vicd.core.graph import Graph
from vicd.models.layers import Scoring

type Pixels = Float[Tensor, "batch channel height width"]
type Stream = Float[Tensor, "batch token width"]
type Output = Float[Tensor, "batch token _"]
type Logits = Float[Tensor, "batch label"]

ALL_TOKENS, CLASS_TOKEN = slice(None), slice(0, 1)


class Embedding(nn.Module):
    """`blank` is the stream of an all-zero input: prefix tokens, positions and the bias."""

    def __init__(self, patches: nn.Conv2d, blank: Stream, norm: nn.Module) -> None:
        super().__init__()
        self.patches, self.blank, self.norm = patches, nn.Parameter(blank), norm

    def forward(self, pixels: Pixels) -> Stream:
        # As a matrix product, because CUDA convolutions round to TF32 by default.
        squares = F.unfold(pixels, self.patches.kernel_size, stride=self.patches.stride).mT
        patches = F.linear(squares, self.patches.weight.flatten(1))
        prefix = self.blank.shape[1] - patches.shape[1]
        return self.norm(self.blank + F.pad(patches, (0, 0, prefix, 0)))


class Attention(nn.Module):
    def __init__(
        self,
        norm: nn.Module,
        query: nn.Module,
        key_value: nn.Module,
        out: nn.Module,
        heads: int,
        scoring: Scoring | None = None,
    ) -> None:
        super().__init__()
        self.norm, self.query, self.key_value, self.out = norm, query, key_value, out
        self.heads, self.scoring = heads, scoring

    def forward(self, stream: Stream, tokens: slice = ALL_TOKENS) -> Sequence[Output]:
        """Each head's output at `tokens`. Heads look at every token all the same."""
        return self.attend(*self.project(stream, tokens)).unbind(1)

    def project(
        self, stream: Stream, tokens: slice
    ) -> tuple[Tensor, Tensor, Tensor, Tensor | None]:
        """The queries of `tokens`, all keys and values, and any bias of the scores."""
        normed = self.norm(stream)
        queries = self.query(normed[:, tokens]).unflatten(-1, (self.heads, -1)).transpose(1, 2)
        both = self.key_value(normed).unflatten(-1, (2 * self.heads, -1)).transpose(1, 2)
        (keys, values), bias = both.chunk(2, dim=1), None
        if self.scoring is not None:
            queries, keys, bias = self.scoring(queries, keys, tokens)
        return queries, keys, values, bias

    def attend(self, queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor | None) -> Tensor:
        return F.scaled_dot_product_attention(queries, keys, values, bias)

    def write(self, outputs: Sequence[Output]) -> Stream:
        return self.out(torch.cat(tuple(outputs), dim=-1))

    def projection(self, head: int) -> Float[Tensor, "width head_width"]:
        """The part of `write` that belongs to one head. The bias belongs to none."""
        return self.out.get_parameter("weight").unflatten(1, (self.heads, -1))[:, head]


class MLP(nn.Module):
    def __init__(self, norm: nn.Module, layers: nn.Sequential) -> None:
        super().__init__()
        self.norm, self.layers = norm, layers

    def forward(self, stream: Stream, tokens: slice = ALL_TOKENS) -> Sequence[Output]:
        return [self.layers(self.norm(stream[:, tokens]))]

    def write(self, outputs: Sequence[Output]) -> Stream:
        return outputs[0]


class Readout(nn.Module):
    """`pool` gives the image's features. A backbone's `head` is the identity."""

    def __init__(self, tokens: slice, pool: Sequence[nn.Module], head: nn.Module | None) -> None:
        super().__init__()
        self.tokens, self.pool = tokens, nn.Sequential(*pool)
        self.head = nn.Identity() if head is None else head

    def forward(self, stream: Stream) -> Logits:
        """`stream` holds `self.tokens` alone, so that callers need not compute the others."""
        return self.head(self.pool(stream))


class ViT(nn.Module):
    def __init__(
        self,
        image_size: Sequence[int],
        embedding: Embedding,
        sublayers: Sequence[Attention | MLP],
        readout: Readout,
    ) -> None:
        super().__init__()
        self.embedding, self.sublayers, self.readout = embedding, nn.ModuleList(sublayers), readout
        self.input_shape = (embedding.patches.in_channels, *image_size)
        _, self.tokens, self.width = embedding.blank.shape
        self.graph = Graph(len(sublayers) // 2, cast(Attention, sublayers[0]).heads)

    @property
    def grid(self) -> tuple[int, int]:
        """The rows and columns of patches. They are the last tokens."""
        patches = self.embedding.patches
        sides = zip(self.input_shape[1:], patches.kernel_size, patches.stride, strict=True)
        rows, columns = ((side - kernel) // stride + 1 for side, kernel, stride in sides)
        return rows, columns

    def sublayer(self, receiver: int) -> Attention | MLP:
        return cast(Attention | MLP, self.sublayers[receiver])

    def written(self, sender: int, output: Output) -> Stream:
        """What a sender's output adds to the stream, in fp32."""
        source = self.graph.source_of(sender)
        if sender and isinstance(sublayer := self.sublayer(source), Attention):
            return output.float() @ sublayer.projection(sender - self.graph.upstream(source)).T
        return output.float()

    def with_readout(self, readout: Readout) -> ViT:
        """The two share all other weights."""
        sublayers = list(map(self.sublayer, range(len(self.sublayers))))
        return ViT(self.input_shape[1:], self.embedding, sublayers, readout)

    def with_head(self, head: nn.Module | None) -> ViT:
        return self.with_readout(Readout(self.readout.tokens, list(self.readout.pool), head))

    def forward(self, pixels: Pixels) -> Logits:
        stream = self.embedding(pixels)
        for sublayer in map(self.sublayer, range(len(self.sublayers))):
            stream = stream + sublayer.write(sublayer(stream))
        return self.readout(stream[:, self.readout.tokens])


def linear(weight: Float[Tensor, "out in"], bias: Float[Tensor, " out"] | None) -> nn.Linear:
    """A frozen layer with the given parameters."""
    layer = nn.Linear(weight.shape[1], weight.shape[0], device="meta")
    layer.weight = nn.Parameter(weight)
    layer.bias = nn.Parameter(weight.new_zeros(len(weight)) if bias is None else bias)
    return layer.requires_grad_(False)
