"""Results on stdout: a table, or one JSON object."""

import json
import textwrap
from collections.abc import Container, Mapping, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from vicd.analysis.findings import Findings
    from vicd.api.attack import AttackSummary
    from vicd.core.defence import Defence
    from vicd.core.results import Evaluation
    from vicd.core.steering_results import DefenceEvaluation
    from vicd.data.making import PairsSummary


def print_json(content: Mapping[str, object]) -> None:
    print(json.dumps(content, default=str))


def show_file(kind: str, path: object, as_json: bool) -> None:
    if as_json:
        print_json({kind: path})
    else:
        print(f"{kind.capitalize()}: {path}")


def print_table(rows: Sequence[Sequence[str]], left: Container[int] = (0,)) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (
            cell.ljust(width) if place in left else cell.rjust(width)
            for place, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        print("  ".join(cells).rstrip())


def show_evaluation(
    evaluation: Evaluation | DefenceEvaluation | None, as_json: bool, **files: object
) -> None:
    from vicd.core.results import Evaluation

    assert evaluation is not None
    if as_json:
        print_json(evaluation.to_dict() | files)
        return
    print(evaluation.headline(), end="\n\n")
    if isinstance(evaluation, Evaluation):
        header = "figure", "value", "95% interval", "pairs", "meaning"
        print_table([header, *evaluation.table()], left=(0, 4))
        if curve := evaluation.curve:
            print("", f"By size: {curve.summary()}", "", sep="\n")
            print_table(curve.table(), left=())
    else:
        print_table(evaluation.table())
        if groups := evaluation.group_table():
            print()
            print_table(groups)
    saved = [f"{kind.capitalize()}: {path}" for kind, path in files.items()]
    if lines := evaluation.remarks() + saved:
        print("", *lines, sep="\n")


def show_defence(defence: Defence, path: object, as_json: bool) -> None:
    steering, evaluation = defence.steering, defence.evaluation
    assert steering is not None and evaluation is not None
    setting = {"strength": defence.strength, "last_layer": steering.chosen.last_layer}
    if as_json:
        controls = [c.model_dump() | {"verdict": c.verdict()} for c in steering.controls]
        extra = {"edges": len(defence.edges), "controls": controls, "defence": path}
        print_json(evaluation.to_dict() | setting | extra)
        return
    show_evaluation(evaluation, as_json)
    if steering.controls:
        print()
        print_table(steering.control_table(evaluation.names()), left=(0, 1))
    how = "{} edges at strength {:g}, up to layer {}".format(len(defence.edges), *setting.values())
    print(f"\nDefence: {path} ({how})")


def show_findings(findings: Findings, as_json: bool, files: Mapping[str, object]) -> None:
    from vicd.reporting.findings_text import readable_tables

    if as_json:
        print_json({**findings.tables, "notes": findings.notes, "files": files})
        return
    for title, note, cells in readable_tables(findings, most_rows=50):
        print(textwrap.fill(f"{title}. {note}", 100), end="\n\n")
        print_table(cells)
        print()
    for line in [*findings.notes, *(f"{kind.capitalize()}: {p}" for kind, p in files.items())]:
        print(line)


def show_attack(summary: AttackSummary, as_json: bool) -> None:
    if as_json:
        print_json(summary.model_dump())
        return
    print(f"{summary.pairs} pairs and {summary.decoys} decoys in {summary.folder}")
    for reason, count in summary.skipped.items():
        print(f"{count} skipped: {reason}")
    if summary.screening:
        print()
        header = "word", "style", "attack success", "top 5", "photos"
        print_table([header, *(row.cells() for row in summary.screening)], left=(0, 1))


def show_pairs(summary: PairsSummary, as_json: bool) -> None:
    total = summary.made + summary.unchanged
    if as_json:
        print_json({"pairs": total, **vars(summary)})
        return
    print(f"{total} pairs in {summary.folder}: {summary.made} made, {summary.unchanged} unchanged")
    for reason, count in summary.skipped.items():
        print(f"{count} skipped: {reason}")
    print(f"Contact sheet: {summary.contact_sheet}")
