"""The findings that are worth reading as tables, in a terminal, a notebook or a page."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from vicd.analysis.findings import Findings, Rows
from vicd.core.grouping import group_by
from vicd.core.outline import Value
from vicd.core.tables import columns_of

_MOST_LISTED_OVERLAPS = 45
_CIRCUIT_FIGURES = ("edges", "accuracy", "agreement", "false_fire")
_SUMMARY = (
    "Medians of the test figures, and mean Jaccard overlaps between runs of a class and between "
    "classes. Chance is for random edges of the same number. Shared photos is the share of one "
    "run's mining photos that another had too; the higher it is, the more it flatters stability."
)


class TextTable(NamedTuple):
    title: str
    note: str
    cells: list[tuple[str, ...]]
    """With its header."""


def readable_tables(findings: Findings, most_rows: int) -> list[TextTable]:
    tables = defaultdict[str, Rows](list, findings.tables)
    retrieval_keys, scores = ("group", "steering", "steered", "strength"), ("r1", "r5", "r10")
    defence_keys = ("group", "steering", "tested_on", "part", "figure")
    chosen = {
        "Failed jobs": ("", tables["failures"]),
        "Summary": (_SUMMARY, tables["summary"]),
        "Overlap": ("", tables["overlap"] * (len(tables["overlap"]) <= _MOST_LISTED_OVERLAPS)),
        "Stability": ("Core edges are in all runs.", tables["stability"]),
        "Consensus": (
            "The edges in at least half of the runs.",
            _means(tables["consensus"], ("group", "target"), _CIRCUIT_FIGURES),
        ),
        "Attacks": ("Success on the plain model.", tables["screening"]),
        "Defences": (
            "Means over the defences.",
            _means(tables["defences"], defence_keys, ("plain", "steered")),
        ),
        "Controls": ("", [_without(row, "circuit", "defence") for row in tables["controls"]]),
        "Retrieval": (
            "Means over the seeds.",
            _means(tables["retrieval"], retrieval_keys, (*scores, "rmean", "rsms")),
        ),
    }
    return [
        TextTable(title, note + _cut(rows, most_rows), _cells(rows[:most_rows], title == "Summary"))
        for title, (note, rows) in chosen.items()
        if rows
    ]


def _without(row: dict[str, Value], *keys: str) -> dict[str, Value]:
    return {key: value for key, value in row.items() if key not in keys}


def _means(rows: Rows, by: Sequence[str], of: Sequence[str]) -> Rows:
    parts = group_by(rows, lambda row: tuple(map(row.get, by)))
    return [
        dict(zip(by, key, strict=True))
        | {name: fmean(float(row[name] or 0) for row in own) for name in of if name in own[0]}
        for key, own in parts.items()
    ]


def _cut(rows: Rows, most: int) -> str:
    return f" The first {most} of {len(rows):,} rows." if len(rows) > most else ""


def _cells(rows: Rows, may_turn: bool) -> list[tuple[str, ...]]:
    columns = columns_of(rows)
    cells = [tuple(name.replace("_", " ") for name in columns)]
    cells += (tuple(_text(row.get(name)) for name in columns) for row in rows)
    return list(zip(*cells, strict=True)) if may_turn and len(rows) <= 4 else cells


def _text(value: Value) -> str:
    if isinstance(value, float):
        return f"{value:.3f}" if abs(value) <= 1 else f"{value:,.1f}".removesuffix(".0")
    return "" if value is None else str(value)
