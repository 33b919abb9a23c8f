"""One picture that shows whether the pairs came out well."""

import io
from collections.abc import Sequence
from pathlib import Path

from PIL import Image, ImageDraw, ImageOps

from vicd.core.files import write_atomically
from vicd.core.grouping import group_by, interleaved
from vicd.data.pair_folder import PairFolder
from vicd.data.photos import read_photo

_COLUMNS, _MOST_PAIRS = 4, 40
_TILE, _GAP, _CAPTION = 140, 14, 20


def write_contact_sheet(folder: PairFolder, names: Sequence[str]) -> Path:
    """Signal, mask and baseline of a few pairs, taking the classes in turn."""
    by_class = group_by(names, lambda name: name.split("/")[0])
    shown = sorted(interleaved(by_class.values())[:_MOST_PAIRS])

    width, height = 3 * _TILE + _GAP, _TILE + _CAPTION + _GAP
    rows = -(-len(shown) // _COLUMNS)
    sheet = Image.new("RGB", (_COLUMNS * width + _GAP, rows * height + _GAP), "white")
    draw = ImageDraw.Draw(sheet)
    for number, name in enumerate(shown):
        left, top = _GAP + number % _COLUMNS * width, _GAP + number // _COLUMNS * height
        draw.text((left, top), name[:52], fill="black", font_size=13)
        for column, part in enumerate(("signal", "masks", "baseline")):
            tile = ImageOps.pad(read_photo(folder.path(part, name)), (_TILE, _TILE), color="silver")
            sheet.paste(tile, (left + column * _TILE, top + _CAPTION))

    path, content = folder.root / "contact-sheet.jpg", io.BytesIO()
    sheet.save(content, "JPEG", quality=90)
    write_atomically(path, content.getvalue())
    return path
