"""What a circuit loses without one edge, for a search that goes from the last receiver back.

While one receiver's edges are tested, nothing upstream of it changes. So the part of each later
stream that does not depend on that receiver is added up once, and a test reruns only the rest.

Every score is a function of the masks and removals alone. What happens to be cached makes no
difference, down to the last bit, so neither a resume nor a memory limit changes a decision.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
from jaxtyping import Float
from torch import Tensor

from vicd.core.graph import Mask
from vicd.engine.memory import release_freed_memory
from vicd.engine.mixing import Changes, Mixer
from vicd.engine.patching import Batch, Engine
from vicd.models.vit import Logits, Pixels, Stream


@dataclass(frozen=True)
class MiningBatch:
    name: str
    pixels: Callable[[], tuple[Pixels, Pixels]]
    score: Callable[[Logits], Float[Tensor, " pair"]]


@dataclass
class _Cache:
    """One batch's tensors, from the longest-lived to the shortest."""

    batch: Batch
    upstream: Changes = field(default_factory=dict)
    streams: dict[int, Stream] = field(default_factory=dict)
    removals_applied: int = 0


class EdgeTester:
    """Call `begin` once for each sweep, and `focus` for each receiver, from the last back."""

    def __init__(self, engine: Engine, batches: Sequence[MiningBatch]) -> None:
        self._engine, self._graph, self._batches = engine, engine.graph, batches
        # Tests start from the first batch and most stop early, so the first ones are kept.
        self._capacity = engine.footprint.batches_to_keep(engine.batch_size)
        self._caches: dict[int, _Cache] = {}

    def begin(self, live: Mask) -> None:
        self._opening_steps = self._engine.steps(live, live, range(self._graph.logits))
        for cache in self._caches.values():
            cache.upstream, cache.streams = {}, {}

    def focus(self, live: Mask, receiver: int) -> None:
        engine, graph = self._engine, self._graph
        moving = graph.reached_from(receiver, live)
        later = range(receiver + 1, graph.logits)
        rerun = [receiver, *(r for r in later if moving[graph.senders_of(r)].any())]
        rerun += [graph.logits] if receiver != graph.logits else []
        tokens, _ = engine.tokens_needed(live)

        self._receiver, self._tokens = receiver, tokens[receiver]
        self._bystander_steps = engine.steps(live, live, (r for r in later if r not in rerun))
        self._still = {r: engine.mixer(live[:, r] & ~moving, tokens[r]) for r in rerun}
        self._steps = engine.steps(live, live & moving[:, None], rerun)
        self._removals: list[Mixer] = []
        self._subtract: dict[int, Mixer] = {}
        release_freed_memory()  # Before the streams go, because their room is used again at once.
        for cache in self._caches.values():
            cache.streams = {}
            cache.upstream = {
                s: c for s, c in cache.upstream.items() if s < graph.upstream(receiver)
            }

    def scores(self, number: int, without: int | None = None) -> list[float]:
        """Each pair's score in batch `number`, perhaps without the edge from one more sender."""
        cache = self._ready(number)
        stream = cache.streams[self._receiver]
        if without is not None:
            stream = self._without(without)(stream, cache.upstream)
        streams = cache.streams | {self._receiver: stream}
        logits = self._engine.logits(self._steps, cache.batch, streams, {})
        # The one transfer of a test. What the logits are compared with then need not travel.
        return self._batches[number].score(logits.cpu()).tolist()

    def remove(self, sender: int) -> None:
        self._removals.append(self._without(sender))

    def _without(self, sender: int) -> Mixer:
        if sender not in self._subtract:
            signs = np.zeros(len(self._graph.senders), dtype=int)
            signs[sender] = -1
            self._subtract[sender] = self._engine.mixer(signs, self._tokens)
        return self._subtract[sender]

    def _ready(self, number: int) -> _Cache:
        engine, cache, baseline = self._engine, self._caches.get(number), None
        if cache is None:
            # Of the batches that do not fit, only the one in use stays.
            self._caches = {n: kept for n, kept in self._caches.items() if n < self._capacity}
            batch, baseline = engine.load(*self._batches[number].pixels())
            cache = self._caches[number] = _Cache(batch)
        if not cache.streams:
            baseline = baseline or engine.baseline_streams(cache.batch)
            if not cache.upstream:
                cache.upstream = {0: cache.batch.input_change}
                earlier = (step for step in self._opening_steps if step.receiver < self._receiver)
                engine.run(earlier, cache.batch, baseline, cache.upstream)
            changes = dict(cache.upstream)
            engine.run(self._bystander_steps, cache.batch, baseline, changes)
            cache.streams = {r: mix(baseline[r], changes) for r, mix in self._still.items()}
            cache.removals_applied = 0
        for subtract in self._removals[cache.removals_applied :]:
            cache.streams[self._receiver] = subtract(cache.streams[self._receiver], cache.upstream)
        cache.removals_applied = len(self._removals)
        return cache
