"""Results on stdout: a table, or one JSON object."""

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from vicd.core.results import Evaluation
    from vicd.data.making import PairsSummary


def print_json(content: Mapping[str, object]) -> None:
    print(json.dumps(content, default=str))


def show_file(kind: str, path: object, as_json: bool) -> None:
    if as_json:
        print_json({kind: path})
    else:
        print(f"{kind.capitalize()}: {path}")


def show_evaluation(evaluation: "Evaluation | None", as_json: bool, **files: object) -> None:
    assert evaluation is not None
    if as_json:
        print_json(evaluation.to_dict() | files)
        return
    print(evaluation.headline(), end="\n\n")
    rows = [("figure", "value", "95% interval", "pairs", "meaning"), *evaluation.table()]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for name, *numbers, meaning in rows:
        cells = (cell.rjust(width) for cell, width in zip(numbers, widths[1:], strict=False))
        print(name.ljust(widths[0]), *cells, meaning, sep="  ")
    if curve := evaluation.curve:
        print("", f"By size: {curve.summary()}", "", sep="\n")
        for row in curve.table():
            print(*(cell.rjust(12) for cell in row))
    saved = [f"{kind.capitalize()}: {path}" for kind, path in files.items()]
    if lines := evaluation.remarks() + saved:
        print("", *lines, sep="\n")


def show_pairs(summary: "PairsSummary", as_json: bool) -> None:
    total = summary.made + summary.unchanged
    if as_json:
        print_json({"pairs": total, **vars(summary)})
        return
    print(f"{total} pairs in {summary.folder}: {summary.made} made, {summary.unchanged} unchanged")
    for reason, count in summary.skipped.items():
        print(f"{count} skipped: {reason}")
    print(f"Contact sheet: {summary.contact_sheet}")
