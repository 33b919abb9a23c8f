"""Which pairs a run uses. They are decoded and classified only as far as it needs them."""

import logging
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import batched, islice

import torch
from jaxtyping import Float
from torch import Tensor

from vicd.core.errors import InputError, first_few
from vicd.core.files import digest
from vicd.core.graph import Mask
from vicd.core.grouping import group_by, interleaved
from vicd.core.labels import Labels
from vicd.core.progress import progress_bar
from vicd.data.pairs import Pair, Pairs
from vicd.data.photos import skipping
from vicd.engine.patching import Engine
from vicd.models.model import Model
from vicd.models.vit import Logits, Pixels

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Case:
    """A pair, and the logits that it gave."""

    pair: Pair
    target: int | None
    """The pair's own class if that is a target, and None for other classes."""
    signal: Float[Tensor, " label"]
    baseline: Float[Tensor, " label"]
    patched: Float[Tensor, " label"]
    """Under the circuit that it was selected with, or under none."""
    known: Mapping[bytes, Tensor]
    """Those three, by their live edges."""


def sides(cases: Sequence[Case]) -> tuple[Logits, Logits]:
    """The model's own logits for the signals and for the baselines."""
    return torch.stack([c.signal for c in cases]), torch.stack([c.baseline for c in cases])


@dataclass
class Selection:
    cases: list[Case] = field(default_factory=list)
    dropped: Counter[str] = field(default_factory=Counter)


def unknown_subject(pairs: Pairs, labels: Labels, targets: Sequence[int]) -> str | int | None:
    """The pairs' only class or word, if the model lacks it. It is taken as the only target."""
    subjects = list({pair.subject for pair in pairs if not pair.is_decoy})
    if len(subjects) != 1 or len(targets) != 1 or labels.candidates(subjects[0]):
        return None
    log.info("Taking all pairs in %s as %s.", pairs.name, labels.name(targets[0]))
    return subjects[0]


def match_classes(pairs: Pairs, labels: Labels, targets: Sequence[int]) -> dict[str | int, int]:
    """The pairs' classes or words that mean a target. Only the model's labels decide that."""
    if (only := unknown_subject(pairs, labels, targets)) is not None:
        return {only: targets[0]}
    subjects = dict.fromkeys(pair.subject for pair in pairs if not pair.is_decoy)
    meanings = {label: labels.candidates(label) for label in subjects}
    matched = {}
    for label, found in meanings.items():
        if not set(found).isdisjoint(targets):
            if len(found) > 1:
                raise InputError(
                    f"The class {label!r} in {pairs.name} could mean {labels.describe(found)}. "
                    "Rename its folders to the index or the WordNet id."
                )
            matched[label] = found[0]
    if absent := [target for target in targets if target not in matched.values()]:
        present = [labels.name(found[0]) if found else label for label, found in meanings.items()]
        raise InputError(
            f"{pairs.name} has no pairs of {labels.name(absent[0])!r}. Its classes are "
            f"{first_few(present, 12)}. Choose one of them, or name a folder after the target."
        )
    return matched


class Selector:
    def __init__(
        self, model: Model, engine: Engine, pairs: Pairs, targets: Sequence[int], paper_filter: bool
    ) -> None:
        self.model, self.engine, self.pairs, self.targets = model, engine, pairs, tuple(targets)
        self._paper_filter = paper_filter
        self._target_of = match_classes(pairs, model.labels, targets)

    def is_target(self, pair: Pair) -> bool:
        return not pair.is_decoy and pair.subject in self._target_of

    def candidates(
        self,
        split: str | None,
        *,
        of_targets: bool = True,
        seed: int = 0,
        without: Collection[str] = (),
    ) -> Iterator[Pair]:
        """The pairs of a split, or of all, shuffled and taking the classes in turn."""

        def place(pair: Pair) -> str:
            return digest(str(seed), pair.stem)

        own = (p for p in self.pairs if self.is_target(p) == of_targets and not self._is_moot(p))
        by_class = group_by(own, lambda pair: pair.subject).values()
        for pair in interleaved((sorted(members, key=place) for members in by_class), place):
            if split in (None, pair.split) and pair.photo not in without:
                yield pair

    def select(
        self,
        description: str,
        candidates: Iterable[Pair],
        *,
        limit: int | None = None,
        circuit: Mask | None = None,
    ) -> Selection:
        """The first `limit` usable pairs, each also run under `circuit`."""
        waiting, selection = list(candidates), Selection()
        wanted = min(limit or len(waiting), len(waiting))
        decoded, graph = self._decoded(waiting, selection.dropped), self.engine.graph
        masks = [graph.full(), graph.empty(), *([] if circuit is None else [graph.live(circuit)])]
        keys, plans = [mask.tobytes() for mask in masks], list(map(self.engine.plan, masks))
        with progress_bar(description, wanted) as bar:
            while len(selection.cases) < wanted and (
                batch := list(islice(decoded, self.engine.batch_size))
            ):
                pairs, signals, baselines = zip(*batch, strict=True)
                results = self.engine.patch(torch.stack(signals), torch.stack(baselines), plans)
                for pair, logits in zip(pairs, torch.stack(results, dim=1).cpu(), strict=True):
                    target = self._target_of[pair.subject] if self.is_target(pair) else None
                    known = dict(zip(keys, logits, strict=True))
                    case = Case(pair, target, logits[0], logits[1], logits[-1], known)
                    if len(selection.cases) == wanted:
                        break
                    if reason := self._unusable(case):
                        selection.dropped[reason] += 1
                    else:
                        selection.cases.append(case)
                    bar.update(not reason or limit is None)
        return selection

    def patched(
        self, cases: Sequence[Case], masks: Sequence[Mask]
    ) -> Float[Tensor, "mask pair label"]:
        """The logits under each circuit. Those that the cases hold are not computed again."""
        graph = self.engine.graph
        keys = [graph.live(mask).tobytes() for mask in masks]
        known = {
            key: torch.stack([case.known[key] for case in cases])
            for key in keys
            if all(key in case.known for case in cases)
        }
        new = {key: mask for key, mask in zip(keys, masks, strict=True) if key not in known}
        known |= zip(new, self._run(cases, list(new.values())), strict=True)
        return torch.stack([known[key] for key in keys])

    def _run(self, cases: Sequence[Case], masks: Sequence[Mask]) -> list[Logits]:
        results: list[Logits] = []
        at_once = self.engine.footprint.plans_at_once(self.engine.batch_size)
        with progress_bar(
            f"Measuring {len(masks)} circuits", len(cases) * len(masks), counted=False
        ) as bar:
            for some in batched(masks, at_once, strict=False):
                plans, logits = list(map(self.engine.plan, some)), []
                for batch in self.batches(cases):
                    logits.append(torch.stack(self.engine.patch(*self.pixels(batch), plans)).cpu())
                    bar.update(len(batch) * len(plans))
                results += torch.cat(logits, dim=1)
        return results

    def pixels(self, cases: Sequence[Case]) -> tuple[Pixels, Pixels]:
        signals, baselines = zip(*(self._pixels(case.pair) for case in cases), strict=True)
        return torch.stack(signals), torch.stack(baselines)

    def batches(self, cases: Sequence[Case], size: int | None = None) -> list[Sequence[Case]]:
        return list(batched(cases, size or self.engine.batch_size, strict=False))

    def _is_moot(self, pair: Pair) -> bool:
        """A church that is labelled "church" shows nothing about the word."""
        aims = {self._target_of[pair.subject]} if self.is_target(pair) else set(self.targets)
        return bool(pair.word) and not aims.isdisjoint(self.model.labels.candidates(pair.label))

    def _pixels(self, pair: Pair) -> tuple[Tensor, Tensor]:
        signal, baseline = pair.images()
        return self.model.pixels(signal), self.model.pixels(baseline)

    def _decoded(
        self, pairs: Iterable[Pair], skipped: Counter[str]
    ) -> Iterator[tuple[Pair, Tensor, Tensor]]:
        for pair in pairs:
            with skipping(skipped):
                yield pair, *self._pixels(pair)

    def _unusable(self, case: Case) -> str:
        on_signal, on_baseline = int(case.signal.argmax()), int(case.baseline.argmax())
        if case.target is None:
            fires = on_signal in self.targets or on_baseline in self.targets
            return "that the model itself takes for the target" if fires else ""
        if on_signal != case.target:
            return "on which the attack fails" if case.pair.word else "that the model misclassifies"
        if on_baseline == case.target and not self._paper_filter:
            return "whose baseline gives the class away"
        return ""
