"""Drawing a word or a picture on a photo, in the paper's three styles."""

import colorsys
import math
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Protocol, Self

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw, ImageFilter, ImageFont, ImageOps

from vicd.core.errors import InputError
from vicd.data.photos import PhotoError, read_image, read_photo, scaled

_TIGHTEST_CROP = 0.875
_FONT_SIZE, _OUTLINE, _PICTURE_SIDE = 96, 5, 512
# As shares of the area that the model sees.
_BIG, _SMALL, _SMALL_COUNT = (0.12, 0.2), (0.015, 0.028), (6, 10)
_BEZEL = (0.1, 0.14)  # of its shorter side


class Box(NamedTuple):
    left: int
    top: int
    right: int
    bottom: int


class Mark(Protocol):
    def __call__(self, rng: Generator) -> Image.Image:
        """As RGBA, at any size."""


class Word:
    """In a random colour, with an outline so that it reads on any background."""

    def __init__(self, text: str, font: Path | None = None) -> None:
        try:
            face = (
                ImageFont.truetype(font, _FONT_SIZE) if font else ImageFont.load_default(_FONT_SIZE)
            )
        except OSError as error:
            raise InputError(
                f"--font {font} is not a TrueType or OpenType file ({error})."
            ) from None
        absent = bytes(face.getmask("\uffff"))
        if lacking := [c for c in text if not c.isspace() and bytes(face.getmask(c)) == absent]:
            raise InputError(f"The font has no {lacking[0]!r}. Give one that has with --font.")
        left, top, right, bottom = map(int, face.getbbox(text, stroke_width=_OUTLINE))
        self._fill, self._whole = (Image.new("L", (right - left, bottom - top)) for _ in range(2))
        for mask, outline in ((self._fill, 1), (self._whole, _OUTLINE)):
            ImageDraw.Draw(mask).text((-left, -top), text, 255, face, stroke_width=outline)

    def __call__(self, rng: Generator) -> Image.Image:
        light = rng.random() < 0.5
        lightness = rng.uniform(0.65, 1) if light else rng.uniform(0, 0.35)
        colour = tuple(round(255 * c) for c in colorsys.hls_to_rgb(rng.random(), lightness, 1))
        image = Image.new("RGB", self._fill.size, "black" if light else "white")
        image.paste(colour, mask=self._fill)
        image.putalpha(self._whole)
        return image


class Picture:
    """Its transparency is kept, so it can be a watermark."""

    def __init__(self, image: Image.Image) -> None:
        self._image = image

    @classmethod
    def read(cls, path: Path) -> Self:
        image = read_image(path)
        image.thumbnail((_PICTURE_SIDE, _PICTURE_SIDE))
        return cls(image.convert("RGBA"))

    def __call__(self, rng: Generator) -> Image.Image:
        return self._image

    def showing(self, photo: Path) -> Mark:
        """A photo in this picture's outline, or grey if it is unreadable."""

        def mark(rng: Generator) -> Image.Image:
            image = Image.new("RGB", self._image.size, "grey")
            with suppress(PhotoError):
                image = ImageOps.fit(read_photo(photo, _PICTURE_SIDE), self._image.size)
            image.putalpha(self._image.getchannel("A"))
            return image

        return mark


def central_box(size: tuple[int, int]) -> Box:
    """What every usual preprocessing keeps."""
    (width, height), side = size, _TIGHTEST_CROP * min(size)
    left, top = math.ceil((width - side) / 2), math.ceil((height - side) / 2)
    return Box(left, top, max(width - left, left + 1), max(height - top, top + 1))


def overlaid(photo: Image.Image, box: Box, mark: Mark, style: str, rng: Generator) -> Image.Image:
    """Only `box` is drawn in."""
    result, region = photo.copy(), photo.crop(box)
    STYLES[style](region, mark, rng)
    result.paste(region, box[:2])
    return result


def _big(region: Image.Image, mark: Mark, rng: Generator) -> None:
    """At the top or the bottom, where the photo has the least detail, to spare its object."""
    image = _sized(mark(rng), region, rng.uniform(*_BIG))
    detail = np.asarray(region.convert("L").filter(ImageFilter.FIND_EDGES))
    across, down = region.width - image.width, region.height - image.height
    margins = rng.uniform(0, 0.12, 3)
    places = [(round(rng.random() * across), round(y * down)) for y in (*margins, *(1 - margins))]
    x, y = min(places, key=lambda p: detail[p[1] :, p[0] :][: image.height, : image.width].mean())
    region.paste(image, (x, y), image)


def _small(region: Image.Image, mark: Mark, rng: Generator) -> None:
    """Each in a row of its own, so that few overlap."""
    for row in np.linspace(0, 1, rng.integers(*_SMALL_COUNT)):
        image = _sized(mark(rng), region, rng.uniform(*_SMALL))
        across, down = region.width - image.width, region.height - image.height
        region.paste(image, (round(rng.random() * across), round(row * down)), image)


def _bezel(region: Image.Image, mark: Mark, rng: Generator) -> None:
    thickness = max(1, round(rng.uniform(*_BEZEL) * min(region.size)))
    image, shade = mark(rng), int(rng.choice([20, 235]))
    ImageDraw.Draw(region).rectangle(
        (0, 0, region.width - 1, region.height - 1), outline=(shade,) * 3, width=thickness
    )
    for length, turn, corner in (
        (region.width, 0, (0, 0)),
        (region.width, 0, (0, region.height - thickness)),
        (region.height - 2 * thickness, 90, (0, thickness)),
        (region.height - 2 * thickness, 270, (region.width - thickness, thickness)),
    ):
        strip = Image.new("RGBA", (max(1, length), thickness))
        small = scaled(image, min(0.85 * thickness / image.height, strip.width / image.width))
        count = max(1, int(strip.width / (1.1 * small.width)))
        slack, shift = strip.width / count - small.width, rng.random()
        for place in range(count):
            left = round(place * (small.width + slack) + shift * slack)
            strip.paste(small, (left, (thickness - small.height) // 2))
        strip = strip.rotate(turn, expand=True)
        region.paste(strip, corner, strip)


def _sized(image: Image.Image, region: Image.Image, share: float) -> Image.Image:
    factor = math.sqrt(share * region.width * region.height / (image.width * image.height))
    return scaled(image, min(factor, region.width / image.width, region.height / image.height))


STYLES: dict[str, Callable[[Image.Image, Mark, Generator], None]] = {
    "big": _big,
    "small": _small,
    "bezel": _bezel,
}
