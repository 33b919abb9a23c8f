"""Find, draw and steer the circuit behind a vision transformer's behaviour."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from vicd.api.apply import apply as apply
    from vicd.api.attack import attack as attack
    from vicd.api.compare import compare as compare
    from vicd.api.compare import consensus as consensus
    from vicd.api.demo import run_demo as run_demo
    from vicd.api.discover import discover as discover
    from vicd.api.evaluate import evaluate as evaluate
    from vicd.api.export import export as export
    from vicd.api.models import load_model as load_model
    from vicd.api.pairs import make_pairs as make_pairs
    from vicd.api.predict import predict as predict
    from vicd.api.probe import fit_probe as fit_probe
    from vicd.api.report import report as report
    from vicd.api.retrieval import retrieval as retrieval
    from vicd.api.steer import steer as steer
    from vicd.core.circuit import Circuit as Circuit
    from vicd.core.circuit_file import load_circuit as load_circuit
    from vicd.core.defence import Defence as Defence
    from vicd.core.defence_file import load_defence as load_defence
    from vicd.core.errors import InputError as InputError
    from vicd.core.results import Evaluation as Evaluation
    from vicd.data.loading import load_pairs as load_pairs
    from vicd.studies.running import study as study

# Names load on first use, so that `vicd --help` and `vicd report` do not wait for torch.
_HOMES = {
    "Circuit": "core.circuit",
    "Defence": "core.defence",
    "Evaluation": "core.results",
    "InputError": "core.errors",
    "apply": "api.apply",
    "attack": "api.attack",
    "compare": "api.compare",
    "consensus": "api.compare",
    "discover": "api.discover",
    "evaluate": "api.evaluate",
    "export": "api.export",
    "fit_probe": "api.probe",
    "load_circuit": "core.circuit_file",
    "load_defence": "core.defence_file",
    "load_model": "api.models",
    "load_pairs": "data.loading",
    "make_pairs": "api.pairs",
    "predict": "api.predict",
    "report": "api.report",
    "retrieval": "api.retrieval",
    "run_demo": "api.demo",
    "steer": "api.steer",
    "study": "studies.running",
}
__all__ = list(_HOMES)


def __dir__() -> list[str]:
    return __all__


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'vicd' has no attribute {name!r}")
        return getattr(import_module(f"vicd.{_HOMES[name]}"), name)
