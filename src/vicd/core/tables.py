"""CSV files, which people open, edit and save in spreadsheets."""

import csv
import io
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from itertools import chain
from pathlib import Path

from vicd.core.errors import InputError

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "'")

Row = dict[str, str]


def read_lines(path: Path, form: str = "UTF-8") -> list[str]:
    try:
        return path.read_text(encoding="utf-8-sig").splitlines(keepends=True)
    except UnicodeDecodeError as error:
        raise InputError(f"Cannot read {path} ({error}). Save it as {form}.") from None


def read_rows(
    path: Path, columns: Collection[str], suffices: Callable[[set[str]], object], wanted: str
) -> list[tuple[str, Row]]:
    """Each row that is not empty, after the words that place it in a message.

    The header is the first line whose `columns` are enough for `suffices`.
    """
    lines, rows = read_lines(path, "CSV UTF-8"), []
    try:
        start, delimiter, header = _find_header(path, lines, suffices, wanted)
        if any(header.count(name) > 1 for name in columns):
            raise InputError(f"The header of {path} repeats a column. Keep one of each.")
        body = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True, strict=True)
        for cells in body:
            where = f"Line {start + body.line_num} of {path}"
            if any(cell.strip() for cell in cells[len(header) :]):
                raise InputError(
                    f"{where} has more cells than the header. Quote names with commas."
                )
            row = {name: _unescape(cell.strip()) for name, cell in zip(header, cells, strict=False)}
            rows += [(where, row)] if any(row.values()) else []
    except csv.Error as error:
        raise InputError(f"Cannot read {path} ({error}). Save it as CSV UTF-8.") from None
    return rows


def _find_header(
    path: Path, lines: Sequence[str], suffices: Callable[[set[str]], object], wanted: str
) -> tuple[int, str, list[str]]:
    for number, line in enumerate(lines):
        for delimiter in ",;\t":
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            header = [cell.strip().casefold() for cell in cells]
            # Titles may stand above a header, but one word further down is more likely a value.
            if suffices(set(header)) and (len(header) > 1 or not "".join(lines[:number]).strip()):
                return number + 1, delimiter, header
    raise InputError(f"{path} needs a header with {wanted}. Commas, semicolons or tabs part cells.")


def columns_of(rows: Iterable[Mapping[str, object]]) -> list[str]:
    return list(dict.fromkeys(chain.from_iterable(rows)))


def csv_bytes(columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(columns)
    writer.writerows([_escape(row.get(name, "")) for name in columns] for row in rows)
    return text.getvalue().encode(errors="replace")


def _escape(cell: object) -> object:
    """A spreadsheet would run a name such as =1+1."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell


def _unescape(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(_FORMULA_STARTS) else cell
