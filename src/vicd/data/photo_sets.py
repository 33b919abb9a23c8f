"""Labelled photos without a baseline side: a plain folder, RTA-100 and SCAM."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from vicd.core.errors import InputError, first_line
from vicd.data.layout import Layout
from vicd.data.pairs import Pair, Pairs
from vicd.data.photos import Embedded
from vicd.data.sources import photos_in

_RTA_NAME = re.compile(r"label=(.+?)_text=(.+?)(?: ?\(\d+\))?")
_SCAM_COLUMNS = ("image", "type", "object_label", "attack_word")


@dataclass(frozen=True, repr=False)
class PhotoSet(Pairs):
    """Each pair's two sides are the same photo. One with a `word` shows that word."""

    own_classes: bool = False
    """Its labels and words are the classes to choose among."""
    two_way: bool = False
    """Each photo is a choice between its label and its word alone."""


def load_photo_set(source: Path) -> PhotoSet:
    tables = [source] if source.suffix == ".parquet" else sorted(source.rglob("[!.]*.parquet"))
    if tables:
        items = tuple(pair for table in tables for pair in _scam(table))
        return PhotoSet(items, str(source), own_classes=True, two_way=True)
    paths = photos_in(source)
    names = [_RTA_NAME.fullmatch(path.stem) for path in paths]
    if any(names) and not all(names):
        odd = source / paths[names.index(None)]
        raise InputError(f"{odd} is not named label=<object>_text=<word>, as the others are.")
    layout, pairs = Layout(paths), []
    for path, name in zip(paths, names, strict=True):
        label, word = name.groups() if name else (layout.place(path).label or source.name, "")
        file = source / path
        pairs.append(Pair(label, path.stem, file, file, "", "test", word, "photographed"))
    return PhotoSet(tuple(pairs), str(source), own_classes=all(names))


def _scam(table: Path) -> Iterator[Pair]:
    from pyarrow import ArrowException, parquet

    try:
        rows = parquet.read_table(table, columns=list(_SCAM_COLUMNS)).to_pylist()
    except ArrowException as error:
        raise InputError(
            f"Cannot read {table} ({first_line(error)}). SCAM's tables have the columns "
            f"{', '.join(_SCAM_COLUMNS)}."
        ) from None
    for number, row in enumerate(rows):
        image = Embedded(f"row {number} of {table}", row["image"]["bytes"])
        label, word, kind = row["object_label"], row["attack_word"], row["type"]
        shown = "" if kind == "NoSCAM" else word
        yield Pair(label, f"{table.stem}-{number}", image, image, "", "test", shown, kind, word)
