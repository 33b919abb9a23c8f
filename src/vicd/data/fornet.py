"""ForNet, the ForAug paper's release: ImageNet's photos with their objects painted out."""

import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from PIL import Image

from vicd.core.errors import InputError
from vicd.data.layout import SPLIT_FOLDERS
from vicd.data.pairs import Pair
from vicd.data.photos import File, as_rgb, is_photo, list_photos, read_image, read_photo


@dataclass(frozen=True, eq=False)
class ForNetPair(Pair):
    signal: Path
    baseline: File

    def images(self) -> tuple[Image.Image, Image.Image]:
        """The photo as its background was made from it: resized, and not turned by its EXIF."""
        background = read_photo(self.baseline)
        return as_rgb(read_image(self.signal, upright=False)).resize(background.size), background


def background_stores(root: Path) -> dict[Path, str]:
    """The folders and zips of backgrounds at `root`, each with its split. None if not ForNet's."""
    stores = {}
    for part in ("train", "val"):
        folders = [root / part / "backgrounds", root / "backgrounds", root]
        unpacked = (f for f in folders if f.resolve().parts[-2:] == (part, "backgrounds"))
        name = f"backgrounds_{part}.zip"
        choices = [folders[0], *unpacked, root if root.name == name else root / name]
        if store := next(filter(Path.exists, choices), None):
            stores[store] = SPLIT_FOLDERS[part]
    return stores


def fornet_pairs(photos: dict[str, Path], stores: dict[Path, str]) -> Iterator[Pair]:
    """`photos` goes by stem, which is unique in ImageNet however its folders are arranged."""
    for store, split in stores.items():
        for name, background in _backgrounds(store):
            if photo := photos.get(name.stem):
                yield ForNetPair(name.parent.name, name.stem, photo, background, "", split)


def _backgrounds(store: Path) -> Iterator[tuple[Path | PurePosixPath, File]]:
    if store.is_dir():
        yield from ((path, store / path) for path in list_photos(store))
        return
    try:
        archive = zipfile.ZipFile(store)
    except zipfile.BadZipFile as error:
        raise InputError(f"Cannot read {store} ({error}). Download or pack it again.") from None
    for name in sorted(filter(is_photo, archive.namelist())):
        yield PurePosixPath(name), zipfile.Path(archive, name)
