"""Each sender's direction, per token: how its output differs when the signal is there."""

from collections.abc import Callable, Iterator, Sequence

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from vicd.core.progress import progress_bar
from vicd.core.steering_results import Variant
from vicd.engine.patching import Engine
from vicd.models.vit import Pixels

type Directions = Float[Tensor, "sender token width"]
type Batches = Sequence[Callable[[], tuple[Pixels, Pixels]]]


def directions(engine: Engine, batches: Batches, variant: Variant) -> Directions:
    """The paper's Table 6. Pairs stream through, twice for a medoid."""
    blank, normed_first = engine.vit.embedding.blank, variant.startswith("pre")
    total, count = blank.new_zeros(len(engine.graph.senders), *blank.shape[1:]), 0
    for sender, differences in _differences(engine, batches, normed_first):
        total[sender] += (differences if variant.endswith("mean") else _unit(differences)).sum(0)
        count += len(differences) * (sender == 0)
    if variant.endswith("mean"):
        return total.cpu() / count

    # The sum of cosines with all pairs is one product with the sum of their unit vectors.
    medoids, best = torch.zeros_like(total), torch.full_like(total[..., 0], -torch.inf)
    for sender, differences in _differences(engine, batches, normed_first):
        likeness, which = (_unit(differences) * total[sender]).sum(dim=-1).max(dim=0)
        better, tokens = likeness > best[sender], torch.arange(len(which), device=which.device)
        best[sender] = likeness.maximum(best[sender])
        medoids[sender] = differences[which, tokens].where(better[:, None], medoids[sender])
    return medoids.cpu()


def _differences(
    engine: Engine, batches: Batches, normed_first: bool
) -> Iterator[tuple[int, Float[Tensor, "pair token width"]]]:
    with progress_bar("Finding directions", len(batches), counted=False) as bar:
        for batch in batches:
            sides = (engine.load(side, side)[0].baseline for side in batch())
            for sender, outputs in enumerate(zip(*sides, strict=True)):
                signal, baseline = (engine.vit.written(sender, output) for output in outputs)
                yield (
                    sender,
                    _unit(signal) - _unit(baseline) if normed_first else _unit(signal - baseline),
                )
            bar.update()


def _unit(vectors: Tensor) -> Tensor:
    """Zero stays zero."""
    return F.normalize(vectors, dim=-1)
