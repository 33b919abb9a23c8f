"""Exact edge patching that computes only the nodes and tokens that can reach the logits."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
import torch

from vicd.core.graph import Mask
from vicd.engine.hardware import Hardware
from vicd.engine.kernels import FastAttention, fast_mlp
from vicd.engine.memory import Footprint
from vicd.engine.mixing import Changes, Mixer, at_tokens
from vicd.models.vit import ALL_TOKENS, MLP, Attention, Logits, Output, Pixels, Stream, ViT


@dataclass(frozen=True)
class Batch:
    """All that patching needs to know of some pairs."""

    baseline: list[Output]
    """Every sender's output on the baseline side."""
    input_change: Stream

    @classmethod
    def join(cls, batches: Sequence[Self]) -> Self:
        by_sender = zip(*(batch.baseline for batch in batches), strict=True)
        return cls(list(map(torch.cat, by_sender)), torch.cat([b.input_change for b in batches]))


@dataclass(frozen=True)
class Step:
    """What one receiver reads, and the senders that are computed from it."""

    receiver: int
    mixer: Mixer
    follows: bool
    """The step before has nearly the same edges, and `mixer` holds only the difference."""
    sublayer: Attention | MLP | None
    senders: Sequence[int]
    tokens_read: slice
    tokens_sent: slice


class Engine:
    def __init__(self, vit: ViT, hardware: Hardware) -> None:
        on_cpu = hardware.device.type == "cpu"
        self.vit = vit if on_cpu else copy.deepcopy(vit).to(hardware.device)
        self.graph, self.hardware = vit.graph, hardware
        self.footprint = Footprint(vit, hardware)
        self.batch_size = self.footprint.batch_size()
        self.sublayers = [
            fast_mlp(source, hardware.dtype)
            if isinstance(source, MLP)
            else FastAttention(source, range(self.graph.heads), hardware.dtype)
            for source in map(self.vit.sublayer, range(self.graph.logits))
        ]
        self._partial: dict[int, tuple[list[int], Attention]] = {}

    def forward(self, pixels: Pixels) -> Logits:
        """The model as it is."""
        stream = self.vit.embedding(pixels.to(self.hardware.device))
        for sublayer in self.sublayers:
            stream = stream + sublayer.write(sublayer(stream))
        return self.vit.readout(stream[:, self.vit.readout.tokens])

    def load(self, signal: Pixels, baseline: Pixels) -> tuple[Batch, dict[int, Stream]]:
        """Run the baseline side. Returns the batch, and each receiver's baseline stream."""
        embedded = self.vit.embedding(baseline.to(self.hardware.device))
        batch = Batch([embedded], self.vit.embedding(signal.to(self.hardware.device)) - embedded)
        return batch, self.baseline_streams(batch)

    def baseline_streams(self, batch: Batch) -> dict[int, Stream]:
        """Streams are large and quick to add up again, so a batch keeps only the outputs."""
        streams = {0: batch.baseline[0]}
        for receiver, sublayer in enumerate(self.sublayers):
            senders = self.graph.senders_of(receiver)
            if len(batch.baseline) < senders.stop:
                batch.baseline.extend(sublayer(streams[receiver]))
            streams[receiver + 1] = streams[receiver] + sublayer.write(batch.baseline[senders])
        return streams

    def patch(self, signal: Pixels, baseline: Pixels, plans: Iterable[list[Step]]) -> list[Logits]:
        """The logits under each plan. They share one baseline run."""
        batch, streams = self.load(signal, baseline)
        return [self.logits(plan, batch, streams, {0: batch.input_change}) for plan in plans]

    def plan(self, mask: Mask) -> list[Step]:
        live = self.graph.live(mask)
        return self.steps(live, live, range(self.graph.logits + 1))

    def steps(self, live: Mask, read: Mask, receivers: Iterable[int]) -> list[Step]:
        """Steps for those `receivers` that circuit `live` uses, adding up the edges in `read`."""
        tokens_read, tokens_sent = self.tokens_needed(live)
        steps: list[Step] = []
        for receiver in receivers:
            used = np.flatnonzero(live[self.graph.senders_of(receiver)].any(axis=1)).tolist()
            if not used and receiver != self.graph.logits:
                continue
            signs, follows = read[:, receiver].astype(int), False
            if steps and steps[-1].tokens_read in (ALL_TOKENS, tokens_read[receiver]):
                difference = signs - read[:, steps[-1].receiver]
                if np.count_nonzero(difference) + 2 < np.count_nonzero(signs):
                    signs, follows = difference, True
            steps.append(
                Step(
                    receiver,
                    self.mixer(signs, tokens_read[receiver]),
                    follows,
                    self._sublayer(receiver, used) if used else None,
                    [self.graph.upstream(receiver) + place for place in used],
                    tokens_read[receiver],
                    tokens_sent[receiver],
                )
            )
        return steps

    def mixer(self, signs: np.ndarray, tokens: slice) -> Mixer:
        return Mixer(self.vit, signs, tokens, self.hardware.dtype)

    def tokens_needed(self, live: Mask) -> tuple[list[slice], list[slice]]:
        """The tokens that each receiver reads, and those that its senders must give.

        Only attention moves information between tokens. Past the last, the readout's will do.
        """
        graph = self.graph
        reads_all, sends_all = np.zeros((2, graph.logits + 1), dtype=bool)
        for receiver in reversed(range(graph.logits)):
            sends_all[receiver] = (live[graph.senders_of(receiver)] & reads_all).any()
            reads_all[receiver] = sends_all[receiver] or graph.is_attention(receiver)
        read, sent = (
            [ALL_TOKENS if every else self.vit.readout.tokens for every in flags]
            for flags in (reads_all, sends_all)
        )
        return read, sent

    def run(
        self, steps: Iterable[Step], batch: Batch, streams: Mapping[int, Stream], changes: Changes
    ) -> Stream:
        """Take the steps, adding to `changes`. Returns what the last receiver read."""
        start = stream = batch.input_change  # Only placeholders: the first step follows none.
        for step in steps:
            cut = partial(at_tokens, tokens=step.tokens_read, total=self.vit.tokens)
            own = cut(streams[step.receiver])
            stream = step.mixer(own + cut(stream - start) if step.follows else own, changes)
            start = own
            if step.sublayer is not None:
                tokens = step.tokens_sent if step.tokens_read == ALL_TOKENS else ALL_TOKENS
                for sender, output in zip(step.senders, step.sublayer(stream, tokens), strict=True):
                    changes[sender] = output - batch.baseline[sender][:, step.tokens_sent]
        return stream

    def logits(
        self, steps: Iterable[Step], batch: Batch, streams: Mapping[int, Stream], changes: Changes
    ) -> Logits:
        return self.vit.readout(self.run(steps, batch, streams, changes))

    def _sublayer(self, receiver: int, heads: list[int]) -> Attention | MLP:
        source = self.vit.sublayer(receiver)
        if isinstance(source, MLP) or len(heads) == self.graph.heads:
            return self.sublayers[receiver]
        if receiver not in self._partial or self._partial[receiver][0] != heads:
            self._partial[receiver] = heads, FastAttention(source, heads, self.hardware.dtype)
        return self._partial[receiver][1]
