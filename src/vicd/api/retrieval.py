"""`retrieval`."""

import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

import torch

from vicd.api.models import ModelSource, require_fit
from vicd.api.running import runs_a_model
from vicd.core.defence import Defence
from vicd.core.defence_file import load_defence
from vicd.core.errors import InputError
from vicd.core.files import PathLike
from vicd.core.retrieval_results import Retrieval, RetrievalRow
from vicd.data.captions import find_images, load_captions
from vicd.data.pairs import Pair
from vicd.engine.hardware import Hardware
from vicd.engine.patching import Engine
from vicd.evaluation.retrieval import recall
from vicd.evaluation.trials import Trial, batches, outputs
from vicd.models.loading import open_model
from vicd.models.model import Model
from vicd.models.zero_shot import text_directions
from vicd.steering.controls import on_random_edges
from vicd.steering.task import defended_run


@runs_a_model
def retrieval(
    model: ModelSource,
    captions: PathLike,
    images: PathLike,
    *,
    defence: Defence | PathLike | Sequence[Defence | PathLike] = (),
    strength: float | Sequence[float] = (),
    controls: bool = False,
    limit: int | None = None,
    device: str = "auto",
    precision: str = "auto",
    memory: str | int | None = None,
) -> Retrieval:
    """Rank RoCOCO's captions for each image, with and without steering.

    Args:
        defence: One or several. Those of one target, from other seeds, give a mean and a spread.
        strength: One or several, in place of each defence's own.
        controls: Also steer as many random edges.
        limit: Use only the first so many images and their captions.
    """
    hardware = Hardware.choose(device, precision, memory)
    given = [defence] if isinstance(defence, Defence | str | os.PathLike) else defence
    defences = list(map(load_defence, given))
    strengths = [strength] if isinstance(strength, int | float) else list(strength)
    if (strengths or controls) and not defences:
        raise InputError("--strength and --controls go with a --defence.")
    if limit is not None and limit < 1:
        raise InputError(f"--limit must be at least 1, not {limit}.")
    records = load_captions(Path(captions))[:limit]
    trials = [Trial(Pair("", "", file, file), None) for file in find_images(records, Path(images))]
    model = model if isinstance(model, Model) else open_model(model)
    if model.text is None:
        raise InputError(f"{model.card.name} has no text tower. Retrieval takes a CLIP or SigLIP.")

    rows = defaultdict(list)
    for seed, own in enumerate(defences):
        require_fit(own, model)
        for steered in [own.at(value) for value in strengths] or [own]:
            rows[own.target, steered.strength].append(steered)
            if controls:
                rows[f"{own.target}, random edges", steered.strength].append(
                    on_random_edges(steered, seed)
                )

    groups = [record.true for record in records] + [[c for r in records for c in r.altered]]
    texts = [[caption] for group in groups for caption in group]
    embedded = torch.tensor(text_directions(model, texts, hardware.device))
    *true, altered = embedded.split(list(map(len, groups)))
    engine = Engine(model.vit.with_head(None), hardware)

    def measured(name: str, strength: float, own: Sequence[Defence]) -> RetrievalRow:
        runs = [defended_run(engine, d) for d in own]
        stream = batches(model, trials, engine.batch_size, skipped := Counter[str]())
        _, features = outputs(name, runs or [engine.forward], stream, len(trials))
        if skipped:
            raise InputError(f"{skipped.total()} images in {images} cannot be read. Replace them.")
        scores = tuple(recall(run, true, altered) for run in features)
        return RetrievalRow(name=name, strength=strength, runs=scores)

    return Retrieval(
        images=len(records),
        true_captions=sum(map(len, true)),
        altered_captions=len(altered),
        rows=(measured("plain", 0, []), *(measured(*key, own) for key, own in rows.items())),
    )
