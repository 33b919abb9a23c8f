"""pairs.csv, which people open, edit and save in spreadsheets."""

import csv
import io
import unicodedata
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from vicd.core.errors import InputError
from vicd.core.files import write_atomically
from vicd.data.pairs import parse_split

FILE_NAME = "pairs.csv"
_COLUMNS = ("pair", "source", "word", "style", "split")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "'")

Row = dict[str, str]


def pair_key(name: str) -> str:
    """One spelling for a pair's name, whichever system typed it."""
    path = PurePosixPath(unicodedata.normalize("NFC", name).replace("\\", "/"))
    return "/".join(part.strip() for part in path.parts)


def read_table(path: Path) -> dict[str, Row]:
    """The rows by pair. A missing file has none."""
    if not path.exists():
        return {}
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines(keepends=True)
        return _rows(path, lines)
    except (UnicodeDecodeError, csv.Error) as error:
        raise InputError(f"Cannot read {path} ({error}). Save it as CSV UTF-8.") from None


def _rows(path: Path, lines: list[str]) -> dict[str, Row]:
    start, delimiter, header = _find_header(path, lines)
    reader = csv.reader(lines[start + 1 :], delimiter=delimiter, skipinitialspace=True, strict=True)
    rows: dict[str, Row] = {}
    for cells in reader:
        where = f"Line {start + 1 + reader.line_num} of {path}"
        if any(cell.strip() for cell in cells[len(header) :]):
            raise InputError(f"{where} has more cells than the header. Quote names with commas.")
        row = {name: _unescape(cell.strip()) for name, cell in zip(header, cells, strict=False)}
        if not any(row.values()):
            continue
        if row.get("split"):
            row["split"] = parse_split(row["split"], where)
        if rows.setdefault(pair_key(row.get("pair", "")), row) != row:
            raise InputError(f"{where} repeats the pair {row.get('pair')!r}. Keep one of the rows.")
    return rows


def _find_header(path: Path, lines: list[str]) -> tuple[int, str, list[str]]:
    for number, line in enumerate(lines):
        for delimiter in ",;\t":
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            header = [cell.strip().casefold() for cell in cells]
            if "pair" in header and ("split" in header or "source" in header):
                if any(header.count(name) > 1 for name in _COLUMNS):
                    raise InputError(f"The header of {path} repeats a column. Keep one of each.")
                return number, delimiter, header
    raise InputError(
        f"{path} needs a header with a 'pair' column (<class>/<stem>) and a 'split' or 'source' "
        "column, separated by commas, semicolons or tabs."
    )


def write_table(path: Path, rows: Iterable[Row]) -> None:
    rows = list(rows)
    columns = list(dict.fromkeys([*_COLUMNS, *(name for row in rows for name in row)]))
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(columns)
    writer.writerows([_escape(row.get(name, "")) for name in columns] for row in rows)
    write_atomically(path, text.getvalue().encode(errors="replace"))


def _escape(cell: str) -> str:
    """A spreadsheet would run a name such as =1+1."""
    return f"'{cell}" if cell.startswith(_FORMULA_STARTS) else cell


def _unescape(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(_FORMULA_STARTS) else cell
