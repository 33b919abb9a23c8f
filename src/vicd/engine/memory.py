"""How many pairs go in a batch, and how many batches may stay in memory."""

import ctypes
import sys
from collections.abc import Callable

from vicd.core.errors import InputError
from vicd.engine.hardware import Hardware
from vicd.models.vit import ViT

# Small batches stay in a CPU's cache; a GPU needs large ones to be busy.
_BEST_BATCH = {"cpu": 8, "cuda": 32}
_GRADIENT_BATCH = 4
_ALLOCATOR_WASTE = 1.25
_LIBRARY_SCRATCH = 150_000_000
_SEGMENTER, _SEGMENTER_PER_PHOTO = 500_000_000, 50_000_000


class Footprint:
    """Upper estimates, in bytes, of what the engine allocates."""

    def __init__(self, vit: ViT, hardware: Hardware) -> None:
        self._hardware, graph = hardware, vit.graph
        stream = 4 * vit.tokens * vit.width
        output = stream * hardware.dtype.itemsize // 4
        self._weights = hardware.dtype.itemsize * sum(t.numel() for t in vit.state_dict().values())
        # A plan copies a head's projection for up to half of the edges, and some heads' weights.
        projection = hardware.dtype.itemsize * vit.width**2 // graph.heads
        self._plan = max(self._weights, graph.total_edges * projection // 2 + self._weights // 3)
        # The baseline's outputs, then per sublayer either a change (upstream) or a stream.
        self._kept_per_pair = graph.logits * (output + stream) + 4 * stream
        scratch = 16 * stream + 8 * graph.heads * vit.tokens**2
        self._working_per_pair = self._kept_per_pair + graph.logits * (output + stream) + scratch
        self._baseline_per_pair = graph.logits * output + 2 * stream
        # A row for each sender and receiver, and what autograd saves in each sublayer.
        tables = (len(graph.senders) + 2 * len(graph.receivers)) * stream
        saved = graph.layers * (2 * stream + 12 * output + 4 * graph.heads * vit.tokens**2)
        self._gradient_per_pair = tables + saved + self._baseline_per_pair + scratch

    def batch_size(self) -> int:
        return _largest_batch(self._hardware, lambda size: self._weights + self._working(size))

    def batches_to_keep(self, batch_size: int) -> int:
        spare = max(0, self._hardware.spare_memory() - self._working(batch_size))
        return int(spare / (_ALLOCATOR_WASTE * batch_size * self._kept_per_pair))

    def plans_at_once(self, batch_size: int) -> int:
        spare = max(0, self._hardware.spare_memory() - self._working(batch_size))
        return 1 + spare // self._plan

    def gradient_batch_size(self) -> int:
        return _largest_batch(self._hardware, self._differentiating, _GRADIENT_BATCH)

    def baselines_to_keep(self, batch_size: int) -> int:
        """How many pairs' baselines may stay beside a batch that is being differentiated."""
        spare = max(0, self._hardware.spare_memory() - self._differentiating(batch_size))
        return int(spare / (_ALLOCATOR_WASTE * self._baseline_per_pair))

    def _differentiating(self, batch_size: int) -> int:
        """Weights are held transposed as well."""
        batch = _ALLOCATOR_WASTE * batch_size * self._gradient_per_pair
        return int(batch) + 2 * self._weights + _LIBRARY_SCRATCH

    def _working(self, batch_size: int) -> int:
        """One batch in flight, and the weights that plans slice out for themselves."""
        batch = _ALLOCATOR_WASTE * batch_size * self._working_per_pair
        return int(batch) + 2 * self._plan + _LIBRARY_SCRATCH


def release_freed_memory() -> None:
    """glibc keeps the gaps that small tensors leave, and the larger streams do not fit in them."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


def photos_per_batch(hardware: Hardware) -> int:
    """For making pairs."""
    return _largest_batch(hardware, lambda size: _SEGMENTER + size * _SEGMENTER_PER_PHOTO)


def _largest_batch(hardware: Hardware, bytes_for: Callable[[int], int], best: int = 0) -> int:
    least = hardware.memory_in_use() + bytes_for(1)
    if hardware.memory is not None and hardware.memory < least:
        raise InputError(
            f"--memory {hardware.memory / 1e9:.3g}GB is too little for this model. "
            f"Give at least {least / 1e9 + 0.15:.1f}GB."
        )
    size, spare = best or _BEST_BATCH[hardware.device.type], hardware.spare_memory()
    while size > 1 and bytes_for(size) > spare:
        size //= 2
    return size
