"""Random views of three photos that come with scikit-image."""

import io
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from vicd.core.files import write_results

TARGET = "espresso"
CAVEAT = (
    "The demo's test pairs are other views of the same three photos that it mined on. "
    "Its figures show how vicd works, and say nothing about new photos."
)
# Per class: the photo, how many views, and the range of a view's side as a share of its height.
_CLASSES = {
    TARGET: ("coffee.png", 100, (0.75, 1.0)),
    "Egyptian cat": ("chelsea.png", 40, (0.75, 1.0)),
    "moped": ("motorcycle_left.png", 40, (0.75, 1.0)),
}
_SIDE = 224


def demo_views(
    rng: np.random.Generator, each: int | None = None
) -> Iterator[tuple[str, int, Image.Image]]:
    """The class, number and picture of each view."""
    from skimage.data import data_dir

    for label, (name, views, shares) in _CLASSES.items():
        with Image.open(Path(data_dir) / name) as photo:
            for number in range(each or views):
                side = rng.uniform(*shares) * photo.height
                left, top = (rng.uniform(0, length - side) for length in photo.size)
                view = photo.resize((_SIDE, _SIDE), box=(left, top, left + side, top + side))
                yield label, number, ImageOps.mirror(view) if number % 2 else view


def write_demo_photos(folder: Path, force: bool) -> None:
    files = {}
    for label, number, view in demo_views(np.random.default_rng(0)):
        content = io.BytesIO()
        view.save(content, "JPEG", quality=95)
        files[folder / label / f"view-{number:03}.jpg"] = content.getvalue()
    write_results(files, force)
