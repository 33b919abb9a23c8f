"""Patching with a gate from 0 to 1 on each edge, and a loss's gradient for every gate.

Each sender's change goes into one table, at full width. A receiver's input is then a weighted sum
of rows, in which a closed gate costs nothing, so each pair can have a circuit of its own. Autograd
sees one sublayer at a time: the gradient for all gates is one product of two tables.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise, starmap

import numpy as np
import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from vicd.core.graph import Mask
from vicd.engine.patching import Batch, Engine, Step
from vicd.models.vit import Attention, Logits, Output, Stream

type PerEdge = Float[Tensor, "batch sender receiver"]
type Table = Float[Tensor, "row batch token width"]
type Loss = Callable[[Logits], Float[Tensor, " batch"]]


class GatedModel:
    """Computes only the nodes of the circuit `live`. Any edge between those may be open."""

    def __init__(self, engine: Engine, live: Mask, batch_size: int) -> None:
        self._engine, vit, dtype = engine, engine.vit, engine.hardware.dtype
        self._steps = engine.plan(live)
        self._senders = torch.tensor([0, *(s for step in self._steps for s in step.senders)])
        self._receivers = torch.tensor([step.receiver for step in self._steps])
        ends = np.cumsum([1, *(len(step.senders) for step in self._steps)]).tolist()
        self._rows = list(starmap(slice, pairwise(ends)))
        self._projections: dict[int, Float[Tensor, "head head_width width"]] = {}
        for step in self._steps[:-1]:
            if isinstance(source := vit.sublayer(step.receiver), Attention):
                heads = (sender - vit.graph.upstream(step.receiver) for sender in step.senders)
                stacked = torch.stack([source.projection(head).T for head in heads])
                self._projections[step.receiver] = stacked.to(dtype)
        # Fresh tables on each call would cost more in page faults than the sums do.
        row = vit.embedding.blank.to(dtype).expand(batch_size, -1, -1)
        self._changes = row.new_zeros(len(self._senders), *row.shape)
        self._pulls = row.new_zeros(len(self._receivers), *row.shape)

    @torch.no_grad()
    def gradients(self, batch: Batch, gates: PerEdge, loss: Loss) -> tuple[Logits, PerEdge]:
        """The logits, and how each pair's loss changes with each gate, open or closed."""
        engine, among = self._engine, (slice(None), self._senders[:, None], self._receivers)
        weights = gates[among].to(self._changes)
        baseline, traces = engine.baseline_streams(batch), []

        self._changes[0] = batch.input_change
        for place, (step, rows) in enumerate(zip(self._steps, self._rows, strict=True)):
            brought = _weighted_sum(self._changes, weights[:, : rows.start, place])
            stream = (baseline.pop(step.receiver) + brought).requires_grad_()
            if step.sublayer is not None:
                with torch.enable_grad():
                    traces.append((stream, step.sublayer(stream, step.tokens_sent)))
                self._record(step, rows, traces[-1][1], batch)

        logits, self._pulls[-1] = pull_of_loss(engine, stream, loss)
        for place in reversed(range(len(traces))):
            step, later = self._steps[place], slice(place + 1, None)
            by_sender = weights[:, self._rows[place], later].transpose(0, 1)
            pull = _weighted_sum(self._pulls[later], by_sender)[:, :, step.tokens_sent]
            if step.receiver in self._projections:
                pull = _per_head(pull, self._projections[step.receiver].mT)
            stream, outputs = traces.pop()
            (self._pulls[place],) = torch.autograd.grad(outputs, stream, pull.unbind())

        result = torch.zeros_like(gates)
        result[among] = inner_products(self._changes, self._pulls).to(result)
        return logits, result * torch.from_numpy(engine.graph.full())

    def flows(self) -> tuple[dict[int, Stream], dict[int, Stream]]:
        """From the last `gradients`: each sender's change, and the gradient at each receiver."""
        return (
            dict(zip(self._senders.tolist(), self._changes, strict=True)),
            dict(zip(self._receivers.tolist(), self._pulls, strict=True)),
        )

    def _record(self, step: Step, rows: slice, outputs: Sequence[Output], batch: Batch) -> None:
        before = [batch.baseline[sender][:, step.tokens_sent] for sender in step.senders]
        change = (torch.stack(tuple(outputs)) - torch.stack(before)).to(self._changes)
        if step.receiver in self._projections:
            change = _per_head(change, self._projections[step.receiver])
        self._changes[rows, :, step.tokens_sent] = change


def pull_of_loss(engine: Engine, stream: Stream, loss: Loss) -> tuple[Logits, Stream]:
    """The logits of the last stream, and the loss's gradient for that stream."""
    with torch.enable_grad():
        stream = stream.detach().requires_grad_()
        logits = engine.vit.readout(stream[:, engine.vit.readout.tokens])
        return logits.detach(), torch.autograd.grad(loss(logits).sum(), stream)[0]


def inner_products(changes: Table, pulls: Table) -> PerEdge:
    per_pair = zip(changes.flatten(2).unbind(1), pulls.flatten(2).unbind(1), strict=True)
    return torch.stack([change @ pull.T for change, pull in per_pair])


def _per_head(table: Table, matrices: Tensor) -> Table:
    return (table.flatten(1, 2) @ matrices).unflatten(1, table.shape[1:3])


def _weighted_sum(table: Table, weights: Float[Tensor, "*sums batch row"]) -> Tensor:
    """Sums of each pair's own rows. On a CPU, a row without weight is not read."""
    if not table.is_cpu:  # Finding the open gates would stall a GPU for longer than it saves.
        return torch.einsum("...br,rbtw->...btw", weights, table[: weights.shape[-1]])
    size, bags = table.shape[1], weights.flatten(0, -2)
    bag, row = bags.nonzero(as_tuple=True)
    sums = F.embedding_bag(
        row * size + bag % size,
        table.flatten(2).flatten(0, 1),
        torch.searchsorted(bag.contiguous(), torch.arange(len(bags), device=bag.device)),
        mode="sum",
        per_sample_weights=bags[bag, row],
    )
    return sums.view(*weights.shape[:-1], *table.shape[2:])
