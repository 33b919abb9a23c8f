"""Each edge's effect on one pair, split over the tokens that it comes from."""

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from vicd.core.graph import Mask
from vicd.engine.gating import GatedModel, Loss
from vicd.engine.patching import Engine
from vicd.models.vit import ALL_TOKENS, Attention, Pixels, Stream

type ByEdge = Float[Tensor, "sender receiver token"]
type BySender = Float[Tensor, "sender token"]


@torch.no_grad()
def token_effects(
    engine: Engine, signal: Pixels, baseline: Pixels, live: Mask, score: Loss
) -> tuple[ByEdge, BySender]:
    """The change that an edge carries · the score's gradient at its receiver, in the circuit.

    A head's part goes to the tokens that it reads, and any other sender's to those that it writes.
    Also returns each head's attention, from the tokens at which it has its effect.
    """
    vit, graph, model = engine.vit, engine.graph, GatedModel(engine, live, 1)
    batch, streams = engine.load(signal, baseline)
    model.gradients(batch, torch.tensor(live).float()[None], score)
    changes, pulls = model.flows()
    effects = vit.embedding.blank.new_zeros(*live.shape, vit.tokens)
    looks, seen = effects.new_zeros(len(live), vit.tokens), {}
    for sender in np.flatnonzero(live.any(axis=1)).tolist():
        receivers, source = np.flatnonzero(live[sender]).tolist(), graph.source_of(sender)
        pull = torch.cat([pulls[receiver] for receiver in receivers]).float()
        found = written = (pull * changes[sender]).sum(dim=-1)
        if sender and isinstance(attention := vit.sublayer(source), Attention):
            if source not in seen:
                brought = (changes[s].float() for s in np.flatnonzero(live[:, source]).tolist())
                sides = sum(brought, streams[source]), streams[source]
                seen = {source: _weights_and_values(attention, torch.cat(sides))}
            head = sender - graph.upstream(source)
            weights, values = (tensor[:, head] for tensor in seen[source])
            sought = pull @ attention.projection(head)
            now, before = (
                (w.T @ sought * v).sum(dim=-1) for w, v in zip(weights, values, strict=True)
            )
            found, stakes = now - before, written.sum(dim=0).abs()
            looks[sender] = stakes @ weights[0] / stakes.sum().clamp(min=1e-30)
        for receiver, own in zip(receivers, found, strict=True):
            effects[sender, receiver] = own
    return effects.cpu(), looks.cpu()


def _weights_and_values(attention: Attention, stream: Stream) -> tuple[Tensor, Tensor]:
    queries, keys, values, bias = attention.project(stream, ALL_TOKENS)
    scores = queries @ keys.mT * queries.shape[-1] ** -0.5
    return (scores if bias is None else scores + bias).softmax(dim=-1), values
