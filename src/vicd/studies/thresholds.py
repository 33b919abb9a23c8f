"""A table with a threshold for each class, as the paper's Table 4."""

from functools import cache

from vicd.core.errors import InputError
from vicd.core.labels import Labels
from vicd.core.tables import read_rows
from vicd.studies.inputs import Files

_COLUMNS = {"target", "threshold"}


def listed_threshold(file: Files, model: str, labels: Labels, target: str) -> float:
    found = set()
    for where, row in _rows(file):
        name = row.get("target", "")
        meanings = name, *map(labels.distinct_name, labels.candidates(name))
        if (row.get("model") or model) == model and target in meanings:
            try:
                found.add(float(row.get("threshold", "")))
            except ValueError:
                raise InputError(f"{where} needs a threshold such as 0.05, with a point.") from None
    if len(found) != 1:
        raise InputError(
            f"{file.path} has {len(found)} thresholds for {target!r} in {model}. Give it one."
        )
    return found.pop()


@cache
def _rows(file: Files) -> list[tuple[str, dict[str, str]]]:
    wanted = "the columns 'target' and 'threshold'"
    return read_rows(file.path, {*_COLUMNS, "model"}, _COLUMNS.issubset, wanted)
