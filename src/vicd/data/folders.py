"""Pairs that are on disk: a pair folder, or photos beside a folder of baselines."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from vicd.core.errors import InputError, first_few
from vicd.core.labels import name_key
from vicd.core.tables import Row
from vicd.data import pair_table
from vicd.data.fornet import background_stores, fornet_pairs
from vicd.data.layout import SPLIT_FOLDERS, Layout, Place
from vicd.data.pairs import Pair, Pairs
from vicd.data.photos import list_photos

NOTE_FILE, DECOYS = "caveat.txt", "decoys"
_COLUMNS = ("source", "split", "word", "style", "target")

log = logging.getLogger(__name__)


class _Image(NamedTuple):
    path: Path
    name: str
    """As pairs.csv has it."""
    place: Place

    def paired(self, baseline: "_Image", row: Row | None = None, split: str = "") -> Pair:
        label, stem = map(pair_table.pair_key, (self.place.label, self.place.within))
        source, own_split, word, style, target = (
            (row or {}).get(column, "") for column in _COLUMNS
        )
        split = own_split or split or self.place.split
        return Pair(
            label, stem, self.path, baseline.path, source, split, word, style, word and target
        )


def from_pair_folder(root: Path) -> Pairs:
    """`root` holds signal/ and baseline/, or a train/ and a val/ that each do."""
    if _has_sides(root):
        pairs = _matched(root, "")
        if _has_sides(root / DECOYS):
            decoys = _matched(root / DECOYS, "")
            pairs += [replace(p, word=p.word or "decoy", is_decoy=True) for p in decoys]
        if any(p.word for p in pairs) and (bare := [p.name for p in pairs if not p.word]):
            raise InputError(
                f"{root} holds attacked photos, but its {pair_table.FILE_NAME} gives no word for "
                f"{first_few(bare)}. Add their words, or keep class pairs in another folder."
            )
    else:
        if not (parts := _split_folders(root)):
            raise InputError(
                f"{root} is not a pair folder: it needs signal/ and baseline/. Make one from "
                "photos with `vicd pairs PHOTOS --out PAIRS`, or give their --baselines."
            )
        pairs = [pair for f in parts for pair in _matched(f, SPLIT_FOLDERS[f.name.casefold()])]
    note = root / NOTE_FILE
    notes = (note.read_text(encoding="utf-8", errors="replace").strip(),) if note.exists() else ()
    return Pairs(tuple(pairs), str(root), notes)


def from_two_folders(photos: Path, baselines: Path) -> Pairs:
    """Either folder may hold more than the other."""
    stores = background_stores(baselines)
    for given in (photos,) if stores else (photos, baselines):
        if not given.is_dir():
            raise InputError(f"There is no folder at {given}. Give a folder of images.")
    if stores:
        paths = [photos / path for path in list_photos(photos)]
        pairs = list(fornet_pairs({path.stem: path for path in paths}, stores))
    else:
        signals = _images(photos, skip=baselines)
        paths = [image.path for image in signals.values()]
        pairs = _by_stem(signals, _images(baselines, skip=photos))
    if not pairs:
        raise InputError(
            f"No photo in {photos} has an image of its stem in {baselines}. --baselines takes a "
            "folder that is laid out like the photos, or ForNet's."
        )
    paired = {pair.signal for pair in pairs}
    if alone := [path for path in paths if path not in paired]:
        log.warning("Skipped %d photos that have no baseline: %s", len(alone), first_few(alone, 3))
    return Pairs(tuple(pairs), f"{photos} and {baselines}")


def is_pair_folder(root: Path) -> bool:
    return _has_sides(root) or bool(_split_folders(root))


def _split_folders(root: Path) -> list[Path]:
    folders = sorted(root.iterdir()) if root.is_dir() else []
    return [f for f in folders if f.name.casefold() in SPLIT_FOLDERS and _has_sides(f)]


def _has_sides(folder: Path) -> bool:
    return (folder / "signal").is_dir() and (folder / "baseline").is_dir()


def _by_stem(signals: dict[str, _Image], baselines: dict[str, _Image]) -> list[Pair]:
    if any("/" in key for key in baselines):
        return [image.paired(baselines[key]) for key, image in signals.items() if key in baselines]
    claimed: dict[str, _Image] = {}
    for key, image in signals.items():
        stem = key.rpartition("/")[2]
        if stem in baselines and (other := claimed.setdefault(stem, image)) is not image:
            raise InputError(
                f"{baselines[stem].path} could belong to {other.path} or to {image.path}. "
                "Lay the baselines out in folders, like the photos."
            )
    return [image.paired(baselines[stem]) for stem, image in claimed.items()]


def _matched(root: Path, split: str) -> list[Pair]:
    signals, baselines = _images(root / "signal"), _images(root / "baseline")
    if alone := sorted(signals.keys() ^ baselines.keys()):
        paths = [(signals.get(key) or baselines[key]).path for key in alone]
        raise InputError(
            f"These have no image of the same class and stem on the other side: "
            f"{first_few(paths)}. Add the missing sides, or remove these."
        )
    if not signals:
        raise InputError(f"{root / 'signal'} holds no images. Make some with `vicd pairs`.")

    table, names = root / pair_table.FILE_NAME, {image.name for image in signals.values()}
    rows = pair_table.read_table(table)
    # Rows outlive pairs that were deleted. Beside a pair with no row, a typo is more likely.
    if (stray := rows.keys() - names) and (unlisted := names - rows.keys()):
        raise InputError(
            f"{table} lists {first_few([repr(name) for name in sorted(stray)])}, which the folder "
            f"lacks, and has no row for {first_few(sorted(unlisted))}. Correct or remove those "
            "rows. A pair is written <class>/<stem>, with no extension."
        )
    return [s.paired(baselines[key], rows.get(s.name), split) for key, s in signals.items()]


def _images(folder: Path, skip: Path | None = None) -> dict[str, _Image]:
    """By a key that is the same on both sides, however each spells its folders."""
    paths = list_photos(folder, [skip] if skip else [])
    found: dict[str, _Image] = {}
    layout = Layout(paths)
    for path in paths:
        name = pair_table.pair_key(path.with_suffix("").as_posix())
        *folders, stem = name.split("/")
        image = _Image(folder / path, name, layout.place(path))
        other = found.setdefault("/".join([*map(name_key, folders), stem]), image)
        if other is not image:
            raise InputError(
                f"{other.path} and {image.path} have one stem, and pairs are matched by stem. "
                "Rename or remove one."
            )
    return found
