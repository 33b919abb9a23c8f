"""`report`."""

from pathlib import Path
from typing import TYPE_CHECKING

from vicd.analysis.findings import Findings
from vicd.api.compare import compare
from vicd.core.circuit import Circuit
from vicd.core.circuit_file import as_circuit, load_circuit
from vicd.core.defence import Defence
from vicd.core.defence_file import is_defence, load_defence
from vicd.core.errors import InputError
from vicd.core.files import PathLike, write_results
from vicd.core.graph import require_one_shape
from vicd.core.study_folder import StudyFolder
from vicd.reporting.page import render_page
from vicd.reporting.templating import render

if TYPE_CHECKING:
    from vicd.reporting.figures.plate import Plate

Result = Circuit | Defence | Findings


def report(
    circuit: Result | PathLike,
    out: PathLike | None = None,
    *,
    against: Circuit | PathLike | None = None,
    figures: PathLike | None = None,
    force: bool = False,
) -> Path:
    """Write one offline HTML page, and return its path.

    Args:
        circuit: A circuit, a defence, `compare`'s findings, a study's folder or one of circuits.
        out: The page. The default is beside the file, or report.html in the folder.
        against: Another circuit of the same model, to lay over this one.
        figures: A folder in which to save the figures as SVG and PDF too.
        force: Replace a different page or figure.
    """
    result, beside = (circuit, None) if isinstance(circuit, Result) else _opened(Path(circuit))
    if (page := beside if out is None else Path(out)) is None:
        raise InputError("This has no file to put the page beside. Give out=.")
    if page.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--out {page} must end in .html.")
    other = None if against is None else as_circuit(against)
    if other is not None:
        if not isinstance(result, Circuit):
            raise InputError("--against lays one circuit over another. Give a circuit's file.")
        require_one_shape([result.model.graph, other.model.graph])

    plates = [] if isinstance(result, Circuit) and figures is None else _plates(result)
    files = {page: _text(result, other, plates).encode(errors="replace")}
    if figures is not None:
        files |= {Path(figures) / n: data for plate in plates for n, data in plate.files().items()}
    # A study's own report follows its jobs, and holds nothing that they do not.
    is_studys = page == beside and page.name == "report.html" and StudyFolder(page.parent).exists()
    write_results(files, force or (is_studys and figures is None))
    return page


def _opened(source: Path) -> tuple[Result, Path]:
    if source.is_dir():
        return compare(source), source / "report.html"
    read = load_defence if is_defence(source) else load_circuit
    return read(source), source.with_suffix(".html")


def _plates(result: Result) -> list[Plate]:
    from vicd.reporting.figures.circuit import circuit_plates
    from vicd.reporting.figures.plate import drawn
    from vicd.reporting.figures.steering import defence_plates
    from vicd.reporting.findings_page import findings_plates

    if isinstance(result, Findings):
        return findings_plates(result)
    return drawn(circuit_plates(result) if isinstance(result, Circuit) else defence_plates(result))


def _text(result: Result, other: Circuit | None, plates: list[Plate]) -> str:
    if isinstance(result, Circuit):
        return render_page(result, other)
    if isinstance(result, Defence):
        return render("defence.html", defence=result, plates=plates)
    from vicd.reporting.findings_page import render_findings_page

    return render_findings_page(result, plates)
