"""`compare` and `consensus`."""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from vicd.analysis.consensus import consensus_of
from vicd.analysis.findings import Findings, Rows
from vicd.core.circuit import Circuit
from vicd.core.circuit_file import as_circuit, read_circuit
from vicd.core.errors import InputError
from vicd.core.files import PathLike, write_results
from vicd.core.graph import require_one_shape
from vicd.core.outline import Outline
from vicd.core.study_folder import StudyFolder

if TYPE_CHECKING:
    from vicd.api.models import ModelSource
    from vicd.data.loading import PairSource

type Circuits = PathLike | Iterable[Circuit | PathLike]
_UNIONS = 8  # for each two classes, as in the paper


def compare(
    circuits: Circuits,
    *,
    pairs: "PairSource | None" = None,
    model: "ModelSource | None" = None,
    out: PathLike | None = None,
    force: bool = False,
    device: str = "auto",
    precision: str = "auto",
    memory: str | int | None = None,
) -> Findings:
    """How far circuits overlap, across runs and across classes, beside what chance would give.

    Args:
        circuits: Circuits, their files, or folders of those. Or one study's folder.
        pairs: Also test the unions of each two classes' circuits, on these pairs.
        model: For `pairs`, the circuits' model if it has moved.
        out: A folder for the tables, the figures and a report.
        force: Replace different files in `out`.
    """
    given = _listed(circuits)
    if len(given) == 1 and isinstance(given[0], Path) and StudyFolder(given[0]).exists():
        if pairs is not None:
            raise InputError("A study tests unions by itself. Set `unions` in its file.")
        findings = study_findings(StudyFolder(given[0]))
    else:
        named = _named(given)
        if len(named) < 2:
            raise InputError("Give at least two circuits to compare.")
        outlines = [
            Outline.of(read_circuit(source) if isinstance(source, Path) else source, name)
            for name, source in named.items()
        ]
        require_one_shape(outline.graph for outline in outlines)
        findings = Findings(f"{len(outlines)} circuits", outlines)
        if pairs is not None:
            unions = _unions(findings, named, pairs, model, (device, precision, memory))
            findings = replace(findings, measured={"unions": unions})
    if out is not None:
        from vicd.reporting.findings_page import findings_files

        write_results({Path(out) / n: data for n, data in findings_files(findings).items()}, force)
    return findings


def consensus(circuits: Circuits, *, share: float = 0.5) -> Circuit:
    """The edges that at least `share` of repeated runs have. `evaluate` measures the result."""
    return consensus_of(list(map(as_circuit, _named(_listed(circuits)).values())), share)


def study_findings(folder: StudyFolder) -> Findings:
    manifest, outlines, tables = folder.manifest(), [], defaultdict[str, Rows](list)
    outcomes = [outcome for job in manifest.jobs if (outcome := folder.outcome(job))]
    for outcome in outcomes:
        outlines += [outcome.outline] if outcome.outline else []
        for name, rows in outcome.tables.items():
            tables[name] += rows
        if outcome.error is not None:
            tables["failures"].append({"job": outcome.job, "error": outcome.error})
    lacking = len(manifest.jobs) - sum(outcome.error is None for outcome in outcomes)
    note = f"{lacking} of the {len(manifest.jobs)} jobs failed or have not run, and are left out."
    return Findings(manifest.title, outlines, dict(tables), (note,) if lacking else ())


def _listed(circuits: Circuits) -> list[Circuit | Path]:
    sources = [circuits] if isinstance(circuits, Circuit | str | os.PathLike) else circuits
    return [source if isinstance(source, Circuit) else Path(source) for source in sources]


def _named(given: Iterable[Circuit | Path]) -> dict[str, Circuit | Path]:
    named: dict[str, Circuit | Path] = {}
    for place, source in enumerate(given):
        if isinstance(source, Circuit):
            named[f"{place}: {source.target}"] = source
        else:
            files = sorted(source.glob("[!.]*.json")) if source.is_dir() else [source]
            named |= {str(file): file for file in files}
    return named


def _unions(
    findings: Findings,
    named: Mapping[str, Circuit | Path],
    pairs: PairSource,
    source: ModelSource | None,
    machine: tuple[str, str, str | int | None],
) -> Rows:
    from vicd.api.models import model_of
    from vicd.api.unions import union_rows
    from vicd.data.loading import load_pairs
    from vicd.engine.hardware import Hardware

    hardware, pairs, rows = Hardware.choose(*machine), load_pairs(pairs), Rows()
    for group in findings.groups:
        model = source
        for runs in group.class_pairs(_UNIONS):
            couples = [(as_circuit(named[a.name]), as_circuit(named[b.name])) for a, b in runs]
            model = model_of(couples[0][0].model, model, machine[0])
            found = union_rows(model, couples, pairs, hardware)
            rows += ({"circuit": a.name} | row for (a, _), row in zip(runs, found, strict=True))
    if not rows:
        raise InputError("--pairs tests unions, which take two classes' circuits of one method.")
    return rows
