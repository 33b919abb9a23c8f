"""pairs.csv: each pair's source photo and split."""

import unicodedata
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from vicd.core.errors import InputError
from vicd.core.files import write_atomically
from vicd.core.tables import Row, csv_bytes, read_rows
from vicd.data.pairs import parse_split

FILE_NAME = "pairs.csv"
_COLUMNS = ("pair", "source", "word", "style", "split")
_HEADER = "a 'pair' column (<class>/<stem>) and a 'split', 'source' or 'word' column"


def pair_key(name: str) -> str:
    """One spelling for a pair's name, whichever system typed it."""
    path = PurePosixPath(unicodedata.normalize("NFC", name).replace("\\", "/"))
    return "/".join(part.strip() for part in path.parts)


def read_table(path: Path) -> dict[str, Row]:
    """The rows by pair. A missing file has none."""
    if not path.exists():
        return {}
    rows: dict[str, Row] = {}
    for where, row in read_rows(path, _COLUMNS, _is_header, _HEADER):
        if row.get("split"):
            row["split"] = parse_split(row["split"], where)
        if rows.setdefault(pair_key(row.get("pair", "")), row) != row:
            raise InputError(f"{where} repeats the pair {row.get('pair')!r}. Keep one of the rows.")
    return rows


def _is_header(names: set[str]) -> bool:
    return "pair" in names and bool(names & {"split", "source", "word"})


def write_table(path: Path, rows: Iterable[Row]) -> None:
    rows = list(rows)
    columns = list(dict.fromkeys([*_COLUMNS, *(name for row in rows for name in row)]))
    write_atomically(path, csv_bytes(columns, rows))
