"""How results show themselves in a notebook."""

from vicd.analysis.findings import Findings
from vicd.core.circuit import Circuit
from vicd.core.results import Evaluation
from vicd.core.steering_results import DefenceEvaluation
from vicd.reporting.figures.circuit import wiring
from vicd.reporting.figures.plate import drawn
from vicd.reporting.findings_page import findings_plates
from vicd.reporting.findings_text import readable_tables
from vicd.reporting.templating import render


def circuit_svg(circuit: Circuit) -> str:
    return drawn(wiring(circuit))[0].svg.decode()


def evaluation_html(evaluation: Evaluation) -> str:
    return render("figures.html", evaluation=evaluation)


def defence_html(evaluation: DefenceEvaluation) -> str:
    return render("defence_figures.html", evaluation=evaluation)


def findings_html(findings: Findings) -> str:
    tables, plates = readable_tables(findings, most_rows=30), findings_plates(findings)
    return render("findings_body.html", findings=findings, tables=tables, plates=plates)
