"""Find, check and draw the circuit behind a vision transformer's behaviour."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from vicd.api.demo import run_demo as run_demo
    from vicd.api.discover import discover as discover
    from vicd.api.evaluate import evaluate as evaluate
    from vicd.api.export import export as export
    from vicd.api.models import load_model as load_model
    from vicd.api.pairs import make_pairs as make_pairs
    from vicd.api.probe import fit_probe as fit_probe
    from vicd.api.report import report as report
    from vicd.core.circuit import Circuit as Circuit
    from vicd.core.circuit_file import load_circuit as load_circuit
    from vicd.core.errors import InputError as InputError
    from vicd.core.results import Evaluation as Evaluation
    from vicd.data.loading import load_pairs as load_pairs

# Names load on first use, so that `vicd --help` and `vicd report` do not wait for torch.
_HOMES = {
    "Circuit": "core.circuit",
    "Evaluation": "core.results",
    "InputError": "core.errors",
    "discover": "api.discover",
    "evaluate": "api.evaluate",
    "export": "api.export",
    "fit_probe": "api.probe",
    "load_circuit": "core.circuit_file",
    "load_model": "api.models",
    "load_pairs": "data.loading",
    "make_pairs": "api.pairs",
    "report": "api.report",
    "run_demo": "api.demo",
}
__all__ = list(_HOMES)


def __dir__() -> list[str]:
    return __all__


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'vicd' has no attribute {name!r}")
        return getattr(import_module(f"vicd.{_HOMES[name]}"), name)
