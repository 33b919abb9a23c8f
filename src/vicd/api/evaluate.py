"""`evaluate`."""

import torch
from torch import nn

from vicd.core.circuit import Circuit
from vicd.core.circuit_file import load_circuit
from vicd.core.errors import InputError
from vicd.core.files import PathLike
from vicd.core.results import Evaluation
from vicd.data.loading import PairSource, load_pairs
from vicd.engine.hardware import Hardware
from vicd.engine.patching import Engine
from vicd.evaluation.faithfulness import judge
from vicd.evaluation.selection import Selector
from vicd.models.loading import load_model
from vicd.models.model import Model


@torch.no_grad()
def evaluate(
    model: Model | PathLike | nn.Module | None,
    circuit: Circuit | PathLike,
    pairs: PairSource,
    *,
    all_pairs: bool = False,
    paper_filter: bool | None = None,
    device: str = "auto",
    precision: str = "auto",
    memory: str | int | None = None,
) -> Evaluation:
    """Measure a circuit on test pairs. Photos that shaped the circuit never count.

    Args:
        model: The circuit's model, or None to load it by the name that the circuit holds.
        all_pairs: Use every split, as suits a folder that was held out whole.
        paper_filter: Keep pairs whose baseline gives the class away. The default is to do as
            the circuit's search did.
    """
    hardware = Hardware.choose(device, precision, memory)
    circuit = circuit if isinstance(circuit, Circuit) else load_circuit(circuit)
    pairs = load_pairs(pairs)
    model = _model_of(circuit) if model is None else load_model(model)
    circuit.model.require_same(model.card, "Give the circuit's own model with --model.")
    if paper_filter is None:
        paper_filter = circuit.discovery is not None and circuit.discovery.settings.paper_filter
    selector = Selector(model, Engine(model.vit, hardware), pairs, circuit.targets, paper_filter)
    return judge(selector, circuit, None if all_pairs else "test")[0]


def _model_of(circuit: Circuit) -> Model:
    if circuit.model.preprocessing.get("custom"):
        raise InputError(
            "This circuit was found with a preprocess function of your own. Evaluate it from "
            "Python: vicd.evaluate(vicd.load_model(module, preprocess=...), circuit, pairs)."
        )
    return load_model(circuit.model.name)
