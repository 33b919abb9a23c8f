"""`fit_probe`."""

from vicd.api.models import ModelSource, load_model
from vicd.api.running import runs_a_model
from vicd.data.loading import PairSource, load_pairs
from vicd.engine.hardware import Hardware
from vicd.evaluation.probe import with_probe
from vicd.models.model import Model


@runs_a_model
def fit_probe(
    model: ModelSource,
    pairs: PairSource,
    *,
    device: str = "auto",
    precision: str = "auto",
    memory: str | int | None = None,
) -> Model:
    """Give a backbone a linear classifier for the pairs' classes.

    `discover` does this by itself. Call it to use one probe with other pairs.
    """
    hardware = Hardware.choose(device, precision, memory)
    return with_probe(load_model(model, device=device), load_pairs(pairs), hardware)
