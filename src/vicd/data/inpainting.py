"""Fills a hole with texture from the rest of the same photo."""

import math

import cv2
import numpy as np
from jaxtyping import Bool, Float, Int
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

from vicd.data.photos import scaled

type Colours = Float[np.ndarray, "height width 3"]
type Hole = Bool[np.ndarray, "height width"]

_WORKING_PIXELS = 256 * 320
_TILE_SIDES = (24, 16, 10)  # The largest that the background has room for is used.
_FEWEST_SOURCES, _MOST_SOURCES = 20, 400
_TRUST_IN_GUESS, _TRUST_IN_PASTED = 0.15, 0.7
_REUSE_PENALTY, _HEIGHT_PENALTY, _ERROR_FLOOR = 0.3, 4.0, 100.0


def inpaint(photo: Image.Image, hole: Hole) -> Image.Image:
    """Outside `hole`, the result is `photo` to the last bit."""
    small = scaled(photo, min(1.0, math.sqrt(_WORKING_PIXELS / hole.size)))
    small_hole = cv2.resize(hole.astype(np.float32), small.size, interpolation=cv2.INTER_AREA) > 0
    colours, known = np.asarray(small, dtype=np.float32), (~small_hole).astype(np.float32)
    texture = _quilt(colours, _extend_smoothly(colours, known), small_hole)
    # Spreading the mismatch at the rim inwards hides the seam.
    filled = texture + _extend_smoothly(colours - texture, known)
    fill = Image.fromarray(filled.clip(0, 255).round().astype(np.uint8)).resize(photo.size)
    return Image.composite(fill, photo, Image.fromarray(hole))


def _extend_smoothly(colours: Colours, known: Float[np.ndarray, "height width"]) -> Colours:
    """Push-pull interpolation: what is unknown here comes from a coarser copy."""
    if known.min() > 0 or known.size == 1:
        return colours
    weight = known[..., None]
    coarse_known = cv2.pyrDown(known)
    coarse = cv2.pyrDown(colours * weight) / np.maximum(coarse_known, 1e-6)[..., None]
    coarse = _extend_smoothly(coarse, np.minimum(2 * coarse_known, 1) * (coarse_known > 1e-3))
    return colours * weight + cv2.pyrUp(coarse, dstsize=known.shape[::-1]) * (1 - weight)


def _quilt(colours: Colours, guess: Colours, hole: Hole) -> Colours:
    """Cover the hole from its rim inwards with the background tiles that best fit `guess`."""
    for side in _TILE_SIDES:
        corners = _background_corners(hole, side)
        if len(corners) >= _FEWEST_SOURCES:
            break
    else:
        return guess
    tiles = np.stack([colours[top : top + side, left : left + side] for top, left in corners])
    tiles, corners = np.concatenate([tiles, tiles[:, :, ::-1]]), np.concatenate([corners, corners])
    rough = tiles[:, ::2, ::2].reshape(len(tiles), -1)
    rough_squared = rough**2
    ramp = np.minimum(np.arange(side) + 0.5, side - np.arange(side) - 0.5) / (side / 3)
    feather = np.outer(ramp.clip(max=1), ramp.clip(max=1)).astype(np.float32)[..., None] ** 2

    pasted, weight = np.zeros_like(colours), np.zeros_like(colours[..., :1])
    guess, trust = guess.copy(), np.repeat(~hole[..., None] + np.float32(_TRUST_IN_GUESS), 3, 2)
    reuse = np.ones(len(tiles))
    for place in _places_from_rim(hole, side):
        wanted, care = guess[place][::2, ::2].ravel(), trust[place][::2, ::2].ravel()
        # einsum stays on this thread; BLAS would compete with the other photos for cores.
        error = np.einsum("tp,p", rough_squared, care) - 2 * np.einsum("tp,p", rough, care * wanted)
        error = (error + (care * wanted**2).sum()) / care.sum()
        # Sky belongs beside sky and ground beside ground.
        climb = 1 + _HEIGHT_PENALTY * ((corners[:, 0] - place[0].start) / len(hole)) ** 2
        best = np.argmin((error + _ERROR_FLOOR) * reuse * climb)
        reuse += _REUSE_PENALTY * (np.abs(corners - corners[best]).max(axis=1) < side // 3)
        pasted[place] += tiles[best] * feather
        weight[place] += feather
        np.copyto(guess[place], pasted[place] / weight[place], where=hole[place][..., None])
        trust[place] = np.maximum(trust[place], _TRUST_IN_PASTED * feather)
    return np.divide(pasted, weight, out=colours.copy(), where=weight > 0)


def _background_corners(hole: Hole, side: int) -> Int[np.ndarray, "tile 2"]:
    """Top left corners of some tiles that lie wholly outside the hole."""
    if min(hole.shape) < side:
        return np.empty((0, 2), dtype=int)
    rows_hit = sliding_window_view(hole, side, axis=0)[::2].any(axis=-1)
    corners = 2 * np.argwhere(~sliding_window_view(rows_hit, side, axis=1)[:, ::2].any(axis=-1))
    return np.random.default_rng(0).permutation(corners)[:_MOST_SOURCES]


def _places_from_rim(hole: Hole, side: int) -> list[tuple[slice, slice]]:
    tops, lefts = ([*range(0, end - side, side * 2 // 3), end - side] for end in hole.shape)
    places = [np.s_[top : top + side, left : left + side] for top in tops for left in lefts]
    depth = cv2.distanceTransform(hole.astype(np.uint8), cv2.DIST_L2, 3)
    return sorted((place for place in places if hole[place].any()), key=lambda p: depth[p].mean())
