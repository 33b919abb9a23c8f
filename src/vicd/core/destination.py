"""Where a search's result goes, checked before the search starts."""

from contextlib import suppress
from pathlib import Path

from vicd.core.circuit import Circuit
from vicd.core.circuit_file import load_circuit, tensors_path
from vicd.core.errors import InputError
from vicd.core.files import already_exists
from vicd.core.settings import Settings


class Destination:
    """Refuses what it can from the settings alone, before any model is loaded."""

    def __init__(self, path: Path, settings: Settings, force: bool) -> None:
        if path.is_dir():
            raise InputError(f"--out {path} is a folder. Give a file name, such as circuit.json.")
        self.path, self._tensors, self._force = path, tensors_path(path), force
        self._earlier: Circuit | None = None
        if path.exists() and not force:
            with suppress(InputError):
                self._earlier = load_circuit(path)
            discovery = None if self._earlier is None else self._earlier.discovery
            if discovery is None or discovery.settings != settings:
                raise already_exists(path)

    def finished(self, job: str) -> Circuit | None:
        """This job's result, if it is here already. Any other is refused."""
        if self._earlier is not None:
            if self._earlier.discovery and self._earlier.discovery.job == job:
                return self._earlier
            raise already_exists(self.path)
        # Beside a journal, the tensors may be this job's own, from a kill between its two files.
        if self._tensors.exists() and not (self._force or self.journal_path(job).exists()):
            raise already_exists(self._tensors)
        return None

    def journal_path(self, job: str) -> Path:
        return self.path.with_name(f"{self.path.name}.{job[:8]}.resume")
