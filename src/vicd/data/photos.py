"""Finding and decoding photos as people really save them."""

import io
import logging
import os
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pillow_heif
from PIL import Image, ImageOps, UnidentifiedImageError

from vicd.core.errors import InputError, first_line

pillow_heif.register_heif_opener()

MAX_PIXELS = 80_000_000
_SUFFIXES = {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".tif", ".tiff", ".bmp", ".gif"),
    *(".avif", ".heic", ".heif", ".ppm", ".pgm"),
}
_DAMAGE = (OSError, ValueError, SyntaxError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Embedded:
    """An image file that is held in a table."""

    name: str
    content: bytes

    def open(self, mode: str) -> io.BytesIO:
        return io.BytesIO(self.content)

    def read_bytes(self) -> bytes:
        return self.content

    def __str__(self) -> str:
        return self.name


File = Path | zipfile.Path | Embedded  # Not a `type` statement, which `isinstance` refuses.


class PhotoError(InputError):
    """One photo cannot be used. It is skipped, named, and counted under `reason`."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(f"{reason}: {detail}")
        self.reason = reason


@contextmanager
def skipping(counts: Counter[str]) -> Iterator[None]:
    try:
        yield
    except PhotoError as error:
        log.warning("Skipped, %s", error)
        counts.update([error.reason])


def is_photo(name: str) -> bool:
    """For a path with forward slashes."""
    _, dot, suffix = name.rpartition(".")
    return dot + suffix.lower() in _SUFFIXES and not any(map(_is_clutter, name.split("/")))


def _is_clutter(name: str) -> bool:
    return name.startswith((".", "__MACOSX"))


def list_photos(
    root: Path, skip: Collection[Path] = (), wanted: Callable[[str], bool] = is_photo
) -> list[Path]:
    """The images under `root`, relative to it, without what file managers leave behind."""
    found = []
    visited = {folder.resolve() for folder in skip}
    for folder, subfolders, names in os.walk(root, followlinks=True):
        here = Path(folder)
        visited.add(here.resolve())
        subfolders[:] = [
            name
            for name in sorted(subfolders)
            if not _is_clutter(name) and (here / name).resolve() not in visited
        ]
        inside = here.relative_to(root)
        found += [inside / name for name in names if wanted(name)]
    return sorted(found, key=lambda path: path.parts)


@contextmanager
def reading(path: File) -> Iterator[None]:
    try:
        yield
    except Image.DecompressionBombError:
        raise _too_large(path) from None
    except _DAMAGE as error:
        why = "not an image" if isinstance(error, UnidentifiedImageError) else first_line(error)
        raise PhotoError("unreadable", f"{path} ({why})") from None


def _too_large(path: File) -> PhotoError:
    return PhotoError(f"over {MAX_PIXELS // 10**6} megapixels", str(path))


def read_image(path: File, short_side: int | None = None, upright: bool = True) -> Image.Image:
    """An image in its own mode. With `short_side`, a JPEG may be decoded smaller."""
    with reading(path), path.open("rb") as stream, Image.open(stream) as image:
        if image.width * image.height > MAX_PIXELS:
            raise _too_large(path)
        if short_side:
            image.draft(None, (short_side, short_side))
        image.load()
        # Broken EXIF raises all kinds of errors, and leaves the pixels sound.
        with suppress(Exception):
            if upright:
                ImageOps.exif_transpose(image, in_place=True)
        return image.copy()


def read_photo(path: File, short_side: int | None = None) -> Image.Image:
    """An upright RGB photo, scaled down to `short_side` if it is larger."""
    photo = as_rgb(read_image(path, short_side))
    if short_side and min(photo.size) > short_side:
        return scaled(photo, short_side / min(photo.size))
    return photo


def as_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):  # 16-bit grey, which `convert` would clip to white
        image = Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8))
    if image.has_transparency_data:  # Hidden pixels must not reach the model.
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def scaled(image: Image.Image, factor: float) -> Image.Image:
    size = (max(1, round(image.width * factor)), max(1, round(image.height * factor)))
    return image.resize(size, Image.Resampling.BICUBIC)
