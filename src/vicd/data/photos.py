"""Finding and decoding photos as people really save them."""

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pillow_heif
from PIL import Image, ImageOps

from vicd.core.errors import InputError, first_line

pillow_heif.register_heif_opener()

MAX_PIXELS = 80_000_000
_SUFFIXES = {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".tif", ".tiff", ".bmp", ".gif"),
    *(".avif", ".heic", ".heif", ".ppm", ".pgm"),
}


class PhotoError(InputError):
    """One photo cannot be used. It is skipped, named, and counted under `reason`."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(f"{reason}: {detail}")
        self.reason = reason


def list_photos(root: Path, skip: Collection[Path] = ()) -> list[Path]:
    """The images under `root`, relative to it, without what file managers leave behind."""
    found = []
    visited = {folder.resolve() for folder in skip}
    for folder, subfolders, names in os.walk(root, followlinks=True):
        here = Path(folder)
        visited.add(here.resolve())
        subfolders[:] = [
            name
            for name in sorted(subfolders)
            if not name.startswith((".", "__MACOSX")) and (here / name).resolve() not in visited
        ]
        inside = here.relative_to(root)
        found += [inside / name for name in names if not name.startswith(".")]
    return sorted(path for path in found if path.suffix.lower() in _SUFFIXES)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except Image.DecompressionBombError:
        raise _too_large(path) from None
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError) as error:
        raise PhotoError("unreadable", f"{path} ({first_line(error)})") from None


def _too_large(path: Path) -> PhotoError:
    return PhotoError(f"over {MAX_PIXELS // 10**6} megapixels", str(path))


def read_image(path: Path, short_side: int | None = None) -> Image.Image:
    """An upright image in its own mode. With `short_side`, a JPEG may be decoded smaller."""
    with reading(path), Image.open(path) as image:
        if image.width * image.height > MAX_PIXELS:
            raise _too_large(path)
        if short_side:
            image.draft(None, (short_side, short_side))
        image.load()
        # Broken EXIF raises all kinds of errors, and leaves the pixels sound.
        with suppress(Exception):
            ImageOps.exif_transpose(image, in_place=True)
        return image.copy()


def read_photo(path: Path, short_side: int | None = None) -> Image.Image:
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
