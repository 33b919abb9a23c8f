"""`predict`."""

import logging
import os
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from vicd.api.models import ModelSource, defended_model, load_model
from vicd.api.running import runs_a_model
from vicd.core.defence import Defence
from vicd.core.defence_file import load_defence
from vicd.core.errors import InputError
from vicd.core.files import PathLike
from vicd.core.label_file import LabelSource, PromptSource
from vicd.core.results import describe_counts
from vicd.core.settings import Record
from vicd.data.loading import load_pairs
from vicd.data.pairs import Side
from vicd.data.sources import photos_in
from vicd.engine.hardware import Hardware
from vicd.engine.patching import Engine
from vicd.evaluation.trials import Trial, batches, outputs
from vicd.models.model import Model
from vicd.steering.task import Run, defended_run

log = logging.getLogger(__name__)


class Prediction(Record):
    file: str
    """The photo's path, or its place among those given."""
    index: int
    label: str


@runs_a_model
def predict(
    model: ModelSource | None,
    photos: PathLike | Iterable[Side],
    *,
    defence: Defence | PathLike | None = None,
    labels: LabelSource | None = None,
    prompts: PromptSource | None = None,
    device: str = "auto",
    precision: str = "auto",
    memory: str | int | None = None,
) -> list[Prediction]:
    """The top class of each photo. Unreadable ones are named and skipped.

    Args:
        model: May be None with a defence, which names its model.
        photos: A photo, a folder, or paths, PIL images or preprocessed tensors.
        labels, prompts: As for `load_model`. With a defence, the default is its own.
    """
    hardware = Hardware.choose(device, precision, memory)
    if isinstance(photos, str | os.PathLike):
        root = Path(photos)
        photos = [root] if root.is_file() else [root / path for path in photos_in(root)]
    trials = [Trial(pair, None) for pair in load_pairs((photo, photo, "") for photo in photos)]
    defence = None if defence is None else load_defence(defence)
    model = _model(model, defence, labels, prompts, device)

    engine, skipped = Engine(model.vit, hardware), Counter[str]()
    run: Run = engine.forward if defence is None else defended_run(engine, defence)
    stream = batches(model, trials, engine.batch_size, skipped)
    trials, (tops,) = outputs("Predicting", [lambda x: run(x).argmax(1)], stream, len(trials))
    if not trials:
        raise InputError(f"No photo could be read. {describe_counts(skipped)}".strip())
    if skipped:
        log.warning("Left out: %s.", describe_counts(skipped))
    return [
        Prediction(
            file=str(trial.pair.signal) if isinstance(trial.pair.signal, Path) else trial.pair.stem,
            index=index,
            label=model.labels.name(index),
        )
        for trial, index in zip(trials, tops.tolist(), strict=True)
    ]


def _model(
    source: ModelSource | None,
    defence: Defence | None,
    labels: LabelSource | None,
    prompts: PromptSource | None,
    device: str,
) -> Model:
    def loaded(source: ModelSource) -> Model:
        return load_model(source, labels=labels, prompts=prompts, device=device).with_classes()

    if defence is None:
        if source is None:
            raise InputError("Give --model, or a --defence that names one.")
        return loaded(source)
    if labels is not None or prompts is not None:
        source = loaded(defence.model.name if source is None else source)
    return defended_model(defence, source, device, own_labels=True)
