"""Where the object is: from a segmenter, or from the user's own mask files."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

import cv2
import numpy as np
from PIL import Image
from scipy.ndimage import binary_fill_holes, label

from vicd.core.errors import InputError
from vicd.data.inpainting import Hole
from vicd.data.photos import PhotoError, list_photos, read_image

MAX_COVERAGE = 0.8
_SPECK = 0.01  # of the frame
_MARGIN = 1 / 16  # of the photo's side; an outline or a shadow can give the class away


class Segmenter(Protocol):
    recipe: str
    """Changes whenever the masks would."""

    def __call__(self, photos: Sequence[Image.Image]) -> list[Hole]: ...


def with_margin(mask: Hole) -> Hole:
    """Drop specks, close gaps and grow the mask, but not so far that it would be rejected."""
    if not mask.any():
        return mask
    parts, _ = label(mask)
    areas = np.bincount(parts[mask])
    mask = (areas >= min(_SPECK * mask.size, areas.max() / 4))[parts]
    distance = cv2.distanceTransform((~binary_fill_holes(mask)).astype(np.uint8), cv2.DIST_L2, 5)
    room = np.quantile(distance, MAX_COVERAGE - 0.02)
    return distance <= min(_MARGIN * math.sqrt(mask.size), float(room))


def rejection(mask: Hole) -> str:
    """Why this mask makes no pair, or "" if it makes one."""
    if not mask.any():
        return "empty mask"
    return f"mask over {MAX_COVERAGE:.0%} of the frame" if mask.mean() > MAX_COVERAGE else ""


class MaskFolder:
    """Masks in the photos' own layout, or side by side where that leaves no doubt."""

    def __init__(self, root: Path, photos: Sequence[Path]) -> None:
        self._masks: dict[Path, list[Path]] = defaultdict(list)
        for path in list_photos(root):
            self._masks[path.with_suffix("")].append(root / path)
        self._claims = Counter(key for photo in photos for key in set(self._keys(photo)))
        if not any(key in self._masks for key in self._claims):
            raise InputError(
                f"--masks {root} holds no mask for these photos. The mask of {photos[0]} "
                f"belongs at {root / photos[0].with_suffix('.png')}."
            )

    @staticmethod
    def _keys(photo: Path) -> list[Path]:
        return [photo, photo.with_suffix(""), Path(photo.stem)]

    def find(self, photo: Path) -> Path:
        key = next((key for key in self._keys(photo) if key in self._masks), None)
        if key is None:
            raise PhotoError("no mask", str(photo))
        if len(self._masks[key]) > 1 or self._claims[key] > 1:
            raise PhotoError("ambiguous mask", f"{photo} (name its mask {photo}.png)")
        return self._masks[key][0]


def read_mask(path: Path, size: tuple[int, int]) -> Hole:
    image = read_image(path)
    if not math.isclose(image.width / image.height, size[0] / size[1], rel_tol=0.02):
        raise PhotoError("mask of another shape", f"{path} is {image.width} × {image.height}")
    return as_hole(image, size)


def as_hole(image: Image.Image, size: tuple[int, int]) -> Hole:
    """The object is what is opaque in a cut-out, and otherwise what is not black."""
    channels = np.asarray(image.convert("RGBA"))
    alpha = channels[..., 3]
    values = alpha if alpha.min() < alpha.max() else channels[..., :3].max(axis=-1)
    # A bright mask may have soft or compressed edges; a dark one holds label numbers.
    mask = values > (127 if values.max() > 127 else 0)
    return cv2.resize(mask.astype(np.float32), size, interpolation=cv2.INTER_AREA) > 0
