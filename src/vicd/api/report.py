"""`report`."""

from pathlib import Path

from vicd.core.circuit import Circuit
from vicd.core.circuit_file import load_circuit
from vicd.core.defence import Defence
from vicd.core.defence_file import is_defence, load_defence
from vicd.core.errors import InputError
from vicd.core.files import PathLike, write_results
from vicd.reporting.defence_page import render_defence_page
from vicd.reporting.page import render_page


def report(
    circuit: Circuit | Defence | PathLike, out: PathLike | None = None, *, force: bool = False
) -> Path:
    """Write one offline HTML page about a circuit or a defence, and return its path.

    Args:
        out: The page. The default is beside its file.
        force: Replace a different page at `out`.
    """
    if not isinstance(circuit, Circuit | Defence):
        source = Path(circuit)
        read = load_defence if is_defence(source) else load_circuit
        circuit, out = read(source), out or source.with_suffix(".html")
    if out is None:
        raise InputError("This has no file to put the page beside. Give out=.")
    page = Path(out)
    if page.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--out {page} must end in .html.")
    text = render_page(circuit) if isinstance(circuit, Circuit) else render_defence_page(circuit)
    write_results({page: text.encode()}, force)
    return page
