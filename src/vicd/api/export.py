"""`export`."""

from pathlib import Path

from vicd.core.circuit import Circuit
from vicd.core.circuit_file import load_circuit
from vicd.core.errors import InputError
from vicd.core.files import PathLike, write_results
from vicd.reporting.exports import WRITERS


def export(circuit: Circuit | PathLike, out: PathLike, *, force: bool = False) -> Path:
    """Write a circuit for other tools, and return the file's path.

    Args:
        out: Its extension chooses the format: .json for EAP-IG and MIB, .csv or .graphml.
        force: Replace a different file at `out`.
    """
    path = Path(out)
    if (write := WRITERS.get(path.suffix.lower())) is None:
        raise InputError(f"--out {path} must end in {' or '.join(WRITERS)}.")
    if not isinstance(circuit, Circuit):
        source, circuit = circuit, load_circuit(circuit)
        if path.exists() and path.samefile(source):
            raise InputError(f"--out {path} is the circuit's own file. Choose another name.")
    write_results({path: write(circuit)}, force)
    return path
