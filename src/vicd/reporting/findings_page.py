"""The tables, figures and report of many circuits."""

from vicd.analysis.findings import Findings
from vicd.core.tables import columns_of, csv_bytes
from vicd.reporting.figures import curves, similarity, stability, steering
from vicd.reporting.figures.plate import Plate, drawn
from vicd.reporting.findings_text import readable_tables
from vicd.reporting.templating import render

_FIGURES = (
    *(curves.curves, stability.by_class, stability.by_edge, stability.by_samples),
    *(similarity.ridges, similarity.cores, similarity.unions, similarity.binary),
    steering.retrieval,
)


def findings_plates(findings: Findings) -> list[Plate]:
    return drawn(plate for draw in _FIGURES for plate in draw(findings))


def render_findings_page(findings: Findings, plates: list[Plate]) -> str:
    tables = readable_tables(findings, most_rows=200)
    return render("findings.html", findings=findings, tables=tables, plates=plates)


def findings_files(findings: Findings) -> dict[str, bytes]:
    plates, files = findings_plates(findings), {}
    for name, rows in findings.tables.items():
        files[f"tables/{name}.csv"] = csv_bytes(columns_of(rows), rows)
    for plate in plates:
        files |= {f"figures/{name}": content for name, content in plate.files().items()}
    return files | {"report.html": render_findings_page(findings, plates).encode(errors="replace")}
