"""`run_demo`."""

from pathlib import Path

from vicd.api.discover import discover
from vicd.api.pairs import make_pairs
from vicd.api.report import report
from vicd.core.circuit import Circuit
from vicd.core.files import PathLike, write_results
from vicd.data.demo_photos import CAVEAT, TARGET, write_demo_photos
from vicd.data.folders import NOTE_FILE

MODEL = "timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k"


def run_demo(
    out: PathLike = "vicd-demo",
    *,
    force: bool = False,
    device: str = "auto",
    precision: str = "auto",
    memory: str | int | None = None,
) -> tuple[Circuit, Path]:
    """The whole job on ViT-Ti and three sample photos. Returns the circuit and its page."""
    folder = Path(out)
    photos, pairs, file = folder / "photos", folder / "pairs", folder / f"{TARGET}.json"
    write_demo_photos(photos, force)
    write_results({pairs / NOTE_FILE: CAVEAT.encode()}, force)
    make_pairs(photos, pairs, force=force, device=device, precision=precision, memory=memory)
    circuit = discover(
        MODEL,
        pairs,
        TARGET,
        samples=32,
        steps=200,
        out=file,
        force=force,
        device=device,
        precision=precision,
        memory=memory,
    )
    return circuit, report(file, force=force)
