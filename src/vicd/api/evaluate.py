"""`evaluate`."""

import torch

from vicd.api.models import ModelSource, model_of
from vicd.core.circuit import Circuit
from vicd.core.circuit_file import load_circuit
from vicd.core.files import PathLike
from vicd.core.results import Evaluation
from vicd.data.loading import PairSource, load_pairs
from vicd.engine.hardware import Hardware
from vicd.engine.patching import Engine
from vicd.evaluation.faithfulness import judge
from vicd.evaluation.selection import Selector


@torch.no_grad()
def evaluate(
    model: ModelSource | None,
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
            A CLIP or a backbone gets the circuit's own head.
        all_pairs: Use every split, as suits a folder that was held out whole.
        paper_filter: Keep pairs whose baseline gives the class away. The default is to do as
            the circuit's search did.
    """
    hardware = Hardware.choose(device, precision, memory)
    circuit = circuit if isinstance(circuit, Circuit) else load_circuit(circuit)
    pairs = load_pairs(pairs)
    model = model_of(circuit, model, device)
    if paper_filter is None:
        paper_filter = circuit.discovery is not None and circuit.discovery.settings.paper_filter
    selector = Selector(model, Engine(model.vit, hardware), pairs, circuit.targets, paper_filter)
    return judge(selector, circuit, None if all_pairs else "test")[0]
