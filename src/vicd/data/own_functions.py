"""The user's own segmenter and inpainter, each a function of one photo."""

import uuid
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from PIL import Image
from torch import Tensor

from vicd.core.errors import InputError
from vicd.data.inpainting import Hole
from vicd.data.masks import as_hole
from vicd.data.photos import as_rgb

type SegmentFunction = Callable[[Image.Image], Image.Image | np.ndarray | Tensor]
type InpaintFunction = Callable[[Image.Image, Image.Image], Image.Image | np.ndarray]


class _Own:
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        # Nothing shows whether a function has changed, so its pairs are redone unless it says.
        self.recipe = str(getattr(function, "recipe", uuid.uuid4()))


class OwnSegmenter(_Own):
    def __call__(self, photos: Sequence[Image.Image]) -> list[Hole]:
        return [as_hole(_mask_image(self._function(photo.copy())), photo.size) for photo in photos]


class OwnInpainter(_Own):
    def __call__(self, photo: Image.Image, hole: Hole) -> Image.Image:
        mask = Image.fromarray(hole).convert("L")
        fill = self._function(photo.copy(), mask.copy())
        if isinstance(fill, np.ndarray) and fill.dtype == np.uint8 and fill.shape[2:] == (3,):
            fill = Image.fromarray(fill)
        if not isinstance(fill, Image.Image):
            raise InputError("An inpainter must return a PIL image, or an RGB array of uint8.")
        # Many change every pixel a little, and a circuit could learn to see that.
        return Image.composite(as_rgb(fill).resize(photo.size), photo, mask)


def _mask_image(mask: object) -> Image.Image:
    if isinstance(mask, Image.Image):
        return mask
    values = np.squeeze(mask.detach().cpu().float() if isinstance(mask, Tensor) else np.array(mask))
    if values.ndim != 2 or values.min() < 0:
        raise InputError(
            "A segmenter must return one mask: a PIL image, or a [height, width] array or tensor "
            "of booleans, probabilities or labels."
        )
    return Image.fromarray(np.asarray(values > (127 if values.max() > 127 else 0.5)))
