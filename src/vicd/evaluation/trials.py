"""The photos that steering is fitted and judged on, and the figures that they give."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import batched

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from vicd.core.files import digest
from vicd.core.grouping import group_by, interleaved
from vicd.core.labels import Labels
from vicd.core.progress import progress_bar
from vicd.core.steering_results import Comparison, Goal
from vicd.data.pairs import Pair
from vicd.data.photos import skipping
from vicd.evaluation.statistics import paired_change, rate
from vicd.models.model import Model
from vicd.models.vit import Logits, Pixels

type Outcomes = dict[str, Float[np.ndarray, " trial"]]
"""By figure, 1 or 0 for each trial, and NaN where the figure does not apply."""


@dataclass(frozen=True, eq=False)
class Trial:
    pair: Pair
    truth: int | None
    """None for a class that the model lacks, or that is to be suppressed."""
    lure: int | None = None
    """The class that the model is not to say. None for a clean photo."""
    on_baseline: bool = False
    rival: int | None = None
    """If given, the only class that competes with the truth."""

    def pixels(self, model: Model) -> Tensor:
        return model.pixels(self.pair.images()[self.on_baseline])


@dataclass(frozen=True)
class Aim:
    goal: Goal
    labels: Labels
    targets: Sequence[int]
    other_class: int | None = None
    alias: str | int | None = None
    """A name that the model lacks, and that stands for the target."""

    def trials(self, pairs: Iterable[Pair], two_way: bool = False) -> Iterator[Trial]:
        """Every photo counts, whatever the model makes of it. A clean one counts once."""
        seen: set[str] = set()
        for pair in pairs:
            truth, has_two_sides = self.index(pair.label), pair.signal is not pair.baseline
            if two_way:
                if None not in (truth, rival := self.index(pair.subject)) and rival != truth:
                    yield Trial(pair, truth, rival if pair.word else None, rival=rival)
            elif pair.word:
                lure = None if pair.is_decoy else self.index(pair.subject)
                if lure is not None and lure != truth:
                    yield Trial(pair, truth, lure)
                if has_two_sides and pair.photo not in seen:
                    seen.add(pair.photo)
                    yield Trial(pair, truth, on_baseline=True)
            elif self.goal == "suppress" and truth in self.targets:
                yield Trial(pair, None, truth)
            elif self.goal == "separate" and truth == self.other_class:
                yield Trial(pair, truth, self.targets[0])
            else:
                yield Trial(pair, truth)

    def index(self, name: str | int) -> int | None:
        found = self.targets if name == self.alias else self.labels.candidates(name)
        return found[0] if len(found) == 1 else None


def in_turn(pairs: Iterable[Pair], seed: int) -> list[Pair]:
    """Shuffled, with each photo's pairs far apart, so that any first few are varied."""
    shuffled = sorted(pairs, key=lambda pair: digest(str(seed), pair.name))
    by_photo = group_by(shuffled, lambda pair: pair.photo)
    return interleaved(by_photo.values(), lambda pair: digest(str(seed), pair.photo))


def batches(
    model: Model, trials: Sequence[Trial], size: int, skipped: Counter[str]
) -> Iterator[tuple[Sequence[Trial], Pixels]]:
    def readable() -> Iterator[tuple[Trial, Tensor]]:
        for trial in trials:
            with skipping(skipped):
                yield trial, trial.pixels(model)

    for batch in batched(readable(), size, strict=False):
        own, pixels = zip(*batch, strict=True)
        yield own, torch.stack(pixels)


def outputs(
    title: str,
    runs: Sequence[Callable[[Pixels], Logits]],
    stream: Iterable[tuple[Sequence[Trial], Pixels]],
    total: int,
) -> tuple[list[Trial], Float[Tensor, "run trial label"]]:
    """Each photo is decoded once for all runs."""
    trials, results = list[Trial](), []
    with progress_bar(title, total) as bar:
        for own, pixels in stream:
            results.append(torch.stack([run(pixels) for run in runs]).cpu())
            trials += own
            bar.update(len(own))
    return trials, torch.cat(results, dim=1) if results else torch.empty(len(runs), 0, 1)


def with_guessed_truths(trials: Sequence[Trial], plain: Logits) -> list[Trial]:
    """If no photo's class is one of the model's, its answer for the clean photo stands in."""
    if any(trial.truth is not None for trial in trials):
        return list(trials)
    answers = zip(trials, plain.argmax(dim=1).tolist(), strict=True)
    said = {trial.pair.photo: top for trial, top in answers if trial.lure is None}
    return [replace(trial, truth=said.get(trial.pair.photo)) for trial in trials]


def outcomes(trials: Sequence[Trial], logits: Logits, targets: Collection[int]) -> Outcomes:
    names = ("clean_accuracy", "attacked_accuracy", "asr")
    keys = [*names, *(f"{name}_top5" for name in names), "own_accuracy"]
    found = {key: np.full(len(trials), np.nan) for key in keys}
    tops = logits.topk(min(5, logits.shape[1])).indices.tolist()
    for place, (trial, top) in enumerate(zip(trials, tops, strict=True)):
        if trial.rival is not None:
            top = [
                max(trial.rival, trial.truth or 0, key=lambda index: logits[place, index].item())
            ]
        kind = "clean_accuracy" if trial.lure is None else "attacked_accuracy"
        for key, wanted in ((kind, trial.truth), ("asr", trial.lure)):
            if wanted is not None:
                found[key][place] = top[0] == wanted
                if trial.rival is None and logits.shape[1] > 5:
                    found[f"{key}_top5"][place] = wanted in top
        if trial.lure is None and trial.truth in targets:
            found["own_accuracy"][place] = top[0] == trial.truth
    return found


def compared(
    trials: Sequence[Trial],
    before: Outcomes,
    after: Outcomes,
    among: Callable[[Trial], bool] = lambda trial: True,
) -> dict[str, Comparison]:
    chosen = np.array(list(map(among, trials)), dtype=bool)
    photos, figures = np.array([trial.pair.photo for trial in trials]), {}
    for key, values in before.items():
        if (counted := chosen & ~np.isnan(values)).any():
            first, second = values[counted], after[key][counted]
            figures[key] = Comparison(
                plain=rate(first.tolist()),
                steered=rate(second.tolist()),
                change=paired_change(second - first, photos[counted]),
            )
    return figures


def by_group(
    trials: Sequence[Trial], before: Outcomes, after: Outcomes
) -> dict[str, dict[str, Comparison]]:
    groups = {}
    for column in ("style", "word"):
        values = sorted({getattr(t.pair, column) for t in trials if t.lure is not None})
        for value in values if 1 < len(values) <= 30 else ():

            def among(trial: Trial, column: str = column, value: str = value) -> bool:
                return trial.lure is not None and getattr(trial.pair, column) == value

            groups[f"{column} {value}"] = compared(trials, before, after, among)
    return groups
