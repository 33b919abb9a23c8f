"""A few test pairs for the report: hits and misses, in about their true proportion."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageOps
from torch import Tensor

from vicd.core.labels import Labels
from vicd.core.results import Sample
from vicd.evaluation.selection import Case

_PER_GROUP, _SIDE = 6, 144


def choose_samples(
    cases: Sequence[Case], labels: Labels, targets: Sequence[int]
) -> tuple[tuple[Sample, ...], np.ndarray]:
    def says_target(case: Case) -> bool:
        return int(case.patched.argmax()) in targets

    def top(logits: Tensor) -> str:
        return labels.name(int(logits.argmax()))

    chosen = []
    for of_targets in (True, False):
        group = sorted((c for c in cases if (c.target is not None) == of_targets), key=says_target)
        places = np.linspace(len(group) - 1, 0, min(_PER_GROUP, len(group)))
        chosen += [group[round(place)] for place in places]
    samples = tuple(
        Sample(
            pair=case.pair.name,
            is_target=case.target is not None,
            signal=top(case.signal),
            baseline=top(case.baseline),
            circuit=top(case.patched),
        )
        for case in chosen
    )
    return samples, np.array([[_thumbnail(side) for side in case.pair.images()] for case in chosen])


def _thumbnail(image: Image.Image | Tensor) -> np.ndarray:
    shown = picture(image) if isinstance(image, Tensor) else image
    return np.asarray(ImageOps.fit(shown, (_SIDE, _SIDE)))


def picture(pixels: Tensor) -> Image.Image:
    """A model's input is normalised, so its range is stretched for display."""
    values = pixels.detach().float().cpu()[[c % len(pixels) for c in range(3)]].permute(1, 2, 0)
    values = (values - values.min()) / (float(values.max() - values.min()) or 1)
    return Image.fromarray((255 * values).byte().numpy())
