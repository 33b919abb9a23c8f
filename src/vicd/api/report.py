"""`report`."""

from pathlib import Path

from vicd.core.circuit import Circuit
from vicd.core.circuit_file import load_circuit
from vicd.core.errors import InputError
from vicd.core.files import PathLike, write_results
from vicd.reporting.page import render_page


def report(
    circuit: Circuit | PathLike, out: PathLike | None = None, *, force: bool = False
) -> Path:
    """Write one offline HTML page about a circuit, and return its path.

    Args:
        out: The page. The default is beside the circuit's file.
        force: Replace a different page at `out`.
    """
    if not isinstance(circuit, Circuit):
        source = Path(circuit)
        circuit, out = load_circuit(source), out or source.with_suffix(".html")
    if out is None:
        raise InputError("This circuit has no file to put the page beside. Give out=.")
    page = Path(out)
    if page.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--out {page} must end in .html.")
    write_results({page: render_page(circuit).encode()}, force)
    return page
