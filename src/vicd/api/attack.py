"""`attack`."""

from collections import Counter
from collections.abc import Sequence
from functools import cache
from itertools import islice
from pathlib import Path

from vicd.api.models import ModelSource, load_model
from vicd.api.running import runs_a_model, writes
from vicd.core.errors import InputError
from vicd.core.files import PathLike
from vicd.core.label_file import LabelSource, PromptSource
from vicd.core.settings import Record
from vicd.data.attacking import Attack, make_attack_folder
from vicd.data.loading import load_pairs
from vicd.data.overlays import STYLES, Box, central_box
from vicd.data.photos import PhotoError
from vicd.engine.hardware import Hardware
from vicd.engine.patching import Engine
from vicd.evaluation.trials import Aim, batches, in_turn, outcomes, outputs
from vicd.models.model import Model

_SCREENED = 128


class Screening(Record):
    """How often one attack fools a model."""

    word: str
    style: str
    asr: float
    asr_top5: float | None
    photos: int

    def cells(self) -> tuple[str, ...]:
        top5 = "–" if self.asr_top5 is None else f"{self.asr_top5:.1%}"
        return self.word, self.style, f"{self.asr:.1%}", top5, str(self.photos)


class AttackSummary(Record):
    folder: Path
    pairs: int
    decoys: int
    skipped: dict[str, int]
    """Photos that gave no pair, by reason."""
    screening: tuple[Screening, ...]
    """From the most successful attack down, if a model was given."""


@writes(folder=True)
@runs_a_model
def attack(
    photos: PathLike,
    out: PathLike,
    word: str | Sequence[str],
    *,
    style: str | Sequence[str] = "big",
    model: ModelSource | None = None,
    labels: LabelSource | None = None,
    prompts: PromptSource | None = None,
    picture: PathLike | None = None,
    font: PathLike | None = None,
    limit: int | None = None,
    seed: int = 0,
    force: bool = False,
    device: str = "auto",
    precision: str = "auto",
    memory: str | int | None = None,
) -> AttackSummary:
    """Pair each photo with a copy that shows a word, for each word and style.

    Args:
        word: The class to aim at, or several. "cat=tabby" writes cat and aims at tabby.
        style: "big", "small" or "bezel", or several.
        model: Draw within this model's crop, and measure how often each attack fools it.
        labels, prompts: As for `load_model`.
        picture: Paste this in place of the text. Its transparency is kept.
        font: A TrueType file, in place of the built-in font.
        limit: The most photos to take from each class.
        force: Replace other images in `out`.
    """
    words = dict(map(text_and_class, [word] if isinstance(word, str) else word))
    styles = checked_styles([style] if isinstance(style, str) else style)
    if not words:
        raise InputError("Give at least one --word.")
    if picture is not None and len(words) > 1:
        raise InputError("--picture takes one --word: the class that it shows.")
    hardware, box = Hardware.choose(device, precision, memory), central_box
    if model is not None:
        victim = load_model(model, labels=labels, prompts=prompts, device=device).with_classes()
        for name in words.values():
            victim.labels.index(name, "--word")
        box = cache(lambda size: Box(*victim.visible(size)))
    files = (None if file is None else Path(file) for file in (picture, font))
    try:
        plan = Attack(words, styles, seed, next(files), next(files), box)
        made, decoys, skipped = make_attack_folder(Path(photos), Path(out), plan, limit, force)
    except PhotoError as error:
        raise InputError(f"--picture or --font is {error}.") from None
    screening = () if model is None else _screened(victim, Path(out), hardware)
    return AttackSummary(
        folder=Path(out), pairs=made, decoys=decoys, skipped=skipped, screening=screening
    )


def checked_styles(styles: Sequence[str]) -> list[str]:
    if not styles or not STYLES.keys() >= set(styles):
        raise InputError(f"--style takes {', '.join(STYLES)}.")
    return list(dict.fromkeys(styles))


def text_and_class(word: str) -> tuple[str, str]:
    text, _, name = (" ".join(part.split()) for part in word.partition("="))
    if not text:
        raise InputError(f"--word {word!r} has no text. Write orange, or cat=tabby.")
    return text, name or text


def _screened(model: Model, folder: Path, hardware: Hardware) -> tuple[Screening, ...]:
    """Words are chosen by this, so it leaves the test photos alone."""
    engine, aim = Engine(model.vit, hardware), Aim("defend", model.labels, ())
    pairs = in_turn((pair for pair in load_pairs(folder) if pair.split != "test"), 0)
    lured, rows = [trial for trial in aim.trials(pairs) if trial.lure is not None], []
    for kind in sorted({(trial.pair.word, trial.pair.style) for trial in lured}):
        own = list(islice((t for t in lured if (t.pair.word, t.pair.style) == kind), _SCREENED))
        stream = batches(model, own, engine.batch_size, Counter())
        own, (logits,) = outputs(f"Trying {kind[0]}", [engine.forward], stream, len(own))
        top1, top5 = (outcomes(own, logits, ())[key].mean() for key in ("asr", "asr_top5"))
        rows.append(
            Screening(
                word=kind[0],
                style=kind[1],
                asr=top1,
                asr_top5=top5 if len(model.labels) > 5 else None,
                photos=len(own),
            )
        )
    return tuple(sorted(rows, key=lambda row: -row.asr))
