"""Running a model with a direction taken off some of its edges, or some heads switched off."""

from collections.abc import Collection, Sequence

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor, nn

from vicd.core.errors import InputError
from vicd.models.vit import ALL_TOKENS, MLP, Attention, Logits, Output, Pixels, Stream, ViT

_EPSILON = 1e-8


class Steered(nn.Module):
    """On an edge, the receiver reads h − α ReLU(⟨h, v⟩ / (‖v‖² + ε)) v in place of h.

    A head's h is never formed: v is pulled back through the head's projection instead.
    """

    directions: Float[Tensor, "token row width"]
    strengths: Float[Tensor, "row receiver"]

    def __init__(
        self,
        vit: ViT,
        directions: Float[Tensor, "sender token width"],
        strengths: Float[Tensor, "sender receiver"],
        sublayers: Sequence[Attention | MLP] | None = None,
    ) -> None:
        """`sublayers` are faster ones to run in place of the model's own."""
        super().__init__()
        graph, device = vit.graph, vit.embedding.blank.device
        self.embedding, self.readout, self.input_shape = vit.embedding, vit.readout, vit.input_shape
        self.sublayers = nn.ModuleList(sublayers or vit.sublayers)
        self.senders = np.flatnonzero(strengths.any(dim=1)).tolist()
        self._is_steered = strengths.any(dim=0).tolist()
        self.register_buffer("strengths", strengths[self.senders].to(device))
        own = directions[self.senders].to(device)
        self.register_buffer("directions", own.transpose(0, 1).contiguous())

        # For the input and then each sublayer: which of its outputs are steered, and their gauges.
        self._places: list[list[int]] = [[] for _ in range(graph.logits + 1)]
        gauges: list[list[Tensor]] = [[] for _ in self._places]
        for sender, direction in zip(self.senders, own, strict=True):
            gauge = direction / (direction.square().sum(dim=1, keepdim=True) + _EPSILON)
            source = graph.source_of(sender)
            place = sender - graph.upstream(source) if sender else 0
            if sender and isinstance(sublayer := vit.sublayer(source), Attention):
                gauge = gauge @ sublayer.projection(place)
            self._places[source + 1].append(place)
            gauges[source + 1].append(gauge)
        for number, group in enumerate(gauges):
            self.register_buffer(f"gauges_{number}", torch.stack(group, dim=1) if group else None)

    def forward(self, pixels: Pixels, strengths: Tensor | None = None) -> Logits:
        """`strengths` has a row for each of `self.senders`, and opens no other receiver."""
        strengths = self.strengths if strengths is None else strengths
        if pixels.shape[1:] != self.input_shape:
            raise InputError(
                f"This defence is for batches of images of shape {self.input_shape}, and got "
                f"{tuple(pixels.shape)}. Its directions belong to the patches of that resolution."
            )
        stream = self.embedding(pixels)
        amounts = self._amounts(0, [stream])
        for receiver, sublayer in enumerate(self.sublayers):
            assert isinstance(sublayer, Attention | MLP)
            outputs = sublayer(self._read(stream, amounts, strengths, receiver, ALL_TOKENS))
            amounts += self._amounts(receiver + 1, outputs)
            stream = stream + sublayer.write(outputs)
        last = len(self.sublayers)
        return self.readout(self._read(stream, amounts, strengths, last, self.readout.tokens))

    def _amounts(self, number: int, outputs: Sequence[Output]) -> list[Tensor]:
        """How much of its direction each steered output holds, as [batch, token, sender]."""
        if not (places := self._places[number]):
            return []
        chosen = torch.stack([outputs[place] for place in places], dim=2)
        return [(chosen * self.get_buffer(f"gauges_{number}")).sum(dim=-1).relu()]

    def _read(
        self, stream: Stream, amounts: list[Tensor], strengths: Tensor, receiver: int, tokens: slice
    ) -> Stream:
        if not self._is_steered[receiver]:
            return stream[:, tokens]
        so_far = torch.cat(amounts, dim=-1)[:, tokens]
        rows = slice(so_far.shape[-1])
        weighted = (so_far * strengths[rows, receiver]).transpose(0, 1)
        return stream[:, tokens] - (weighted @ self.directions[tokens, rows]).transpose(0, 1)


def without_heads(
    vit: ViT, sublayers: Sequence[Attention | MLP], pixels: Pixels, heads: Collection[int]
) -> Logits:
    """These senders write nothing to the tokens that the readout reads."""
    stream = vit.embedding(pixels)
    for receiver, sublayer in enumerate(sublayers):
        outputs = sublayer(stream)
        for sender, output in enumerate(outputs, vit.graph.upstream(receiver)):
            if sender in heads:
                output[:, vit.readout.tokens] = 0
        stream = stream + sublayer.write(outputs)
    return vit.readout(stream[:, vit.readout.tokens])


def attention_to_change(
    vit: ViT, signal: Pixels, baseline: Pixels
) -> Float[Tensor, "batch sender"]:
    """The share of each head's attention, from the readout's tokens, on patches that differ."""
    stream = vit.embedding(signal)
    changed = ((stream - vit.embedding(baseline)).abs().amax(dim=-1) > 1e-4).float()
    shares = stream.new_zeros(len(stream), len(vit.graph.senders))
    for receiver in range(vit.graph.logits):
        if isinstance(sublayer := vit.sublayer(receiver), Attention):
            queries, keys, _, bias = sublayer.project(stream, vit.readout.tokens)
            marks = changed[:, None, :, None].expand(-1, sublayer.heads, -1, -1)
            seen = sublayer.attend(queries, keys, marks, bias)
            shares[:, vit.graph.senders_of(receiver)] = seen.mean(dim=(2, 3))
        stream = stream + sublayer.write(sublayer(stream))
    return shares
