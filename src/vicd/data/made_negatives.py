"""Stand-ins for other classes' pairs, for a folder that has one class only."""

from collections.abc import Iterator, Sequence
from itertools import cycle

import numpy as np

from vicd.data.demo_photos import demo_views
from vicd.data.pairs import Pair

LABEL = "made negatives"


def made_negatives(pairs: Sequence[Pair], with_photos: bool) -> Iterator[Pair]:
    """Each pair's baseline, opposite another pair's baseline or a view of a demo photo."""
    views = cycle(view for _, _, view in demo_views(np.random.default_rng(0), each=8))
    for pair, other in zip(pairs, [*pairs[1:], pairs[0]], strict=True):
        if other is not pair:
            yield Pair(LABEL, f"baseline of {other.stem}", other.baseline, pair.baseline)
        if with_photos:
            yield Pair(LABEL, f"demo photo for {pair.stem}", next(views), pair.baseline)
