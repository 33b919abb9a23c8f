"""The photos in a folder, and the names that their pairs would like."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from vicd.core.errors import InputError
from vicd.data.layout import Layout
from vicd.data.pair_table import pair_key
from vicd.data.photos import list_photos

SHORT_SIDE = 512
_WRITTEN = ("masks", "baseline", "signal", "decoys")


def find_sources(photos: Path, out: Path, masks: Path | None = None) -> list[Path]:
    if photos.resolve() == out.resolve():
        raise InputError(f"--out {out} is the photo folder itself. Choose another folder.")
    for given in filter(None, (photos, masks)):
        if any(given.resolve().is_relative_to((out / part).resolve()) for part in _WRITTEN):
            raise InputError(f"--out {out} would write over {given}. Copy that folder elsewhere.")
    return photos_in(photos, skip=[out, masks or out])


def photos_in(folder: Path, skip: Sequence[Path] = ()) -> list[Path]:
    if not folder.is_dir():
        raise InputError(f"There is no folder at {folder}. Give a folder of photos.")
    if not (found := list_photos(folder, skip)):
        raise InputError(f"{folder} holds no photos. Expected {folder}/<class>/<photo>.jpg.")
    return found


def first_of_each_class(
    photos: Path, sources: Sequence[Path], limit: int | None
) -> list[tuple[str, Path]]:
    """Each photo with the name that its pair would like."""
    if limit is not None and limit < 1:
        raise InputError(f"--limit must be at least 1, not {limit}.")
    by_class, layout = defaultdict(list), Layout(sources)
    for source in sources:
        label = layout.place(source).label or photos.resolve().name
        by_class[label].append((f"{portable(label)}/{portable(source.stem)}", source))
    return [named for members in by_class.values() for named in members[:limit]]


def portable(name: str) -> str:
    """A name that is neither hidden nor changed when it is read back from pairs.csv."""
    text = name.encode(errors="replace").decode().replace("\\", "_").replace("/", "_")
    return pair_key(text).lstrip(". ") or "_"
