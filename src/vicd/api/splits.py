"""The pairs that a search works on."""

import logging
from dataclasses import dataclass, field
from itertools import islice

from vicd.core.results import UsedPair, describe_counts
from vicd.core.settings import Settings
from vicd.data.made_negatives import made_negatives
from vicd.data.pairs import Pair
from vicd.evaluation.faithfulness import require_pairs
from vicd.evaluation.selection import Case, Selection, Selector

FEWEST_PAIRS = 4
MOST_VALIDATION_PAIRS = 256
NEGATIVES = 128

log = logging.getLogger(__name__)


@dataclass
class Splits:
    chosen: dict[str, Selection] = field(default_factory=dict)
    made: list[Case] = field(default_factory=list)
    """Negatives that stand in for other classes' mining pairs."""
    negatives: str | None = None
    """Where the negatives came from, in words."""

    def cases(self, split: str) -> list[Case]:
        return self.chosen.get(split, Selection()).cases

    @property
    def used(self) -> tuple[UsedPair, ...]:
        return tuple(
            UsedPair(pair=case.pair.name, photo=case.pair.photo, split=split)
            for split, selection in self.chosen.items()
            for case in selection.cases
        )

    @property
    def photos(self) -> set[str]:
        return {used.photo for used in self.used}


def negative_candidates(selector: Selector, settings: Settings) -> dict[str, list[Pair]]:
    """By split, all the other classes' pairs that a search may look at."""
    splits = ["mining"] if settings.false_fire is None else ["mining", "validation"]
    return {
        split: list(
            islice(selector.candidates(split, of_targets=False, seed=settings.seed), 3 * NEGATIVES)
        )
        for split in splits
    }


def choose_splits(selector: Selector, settings: Settings, others: dict[str, list[Pair]]) -> Splits:
    """Fails before any search if there would be too few pairs to test its result on."""
    splits, wanted = Splits(), {"mining": settings.samples}
    if settings.retain is not None:
        wanted["validation"] = MOST_VALIDATION_PAIRS
    for split, limit in (wanted | {"test": 1}).items():
        candidates = selector.candidates(split, seed=settings.seed, without=splits.photos)
        splits.chosen[split] = selector.select(f"Choosing {split} pairs", candidates, limit=limit)
        require_pairs(selector, splits.chosen[split], split, min(limit, FEWEST_PAIRS))
    del splits.chosen["test"]
    for split, chosen in splits.chosen.items():
        left_out = f" Left out: {describe_counts(chosen.dropped)}." if chosen.dropped else ""
        short = split == "mining" and len(chosen.cases) < settings.samples
        log.log(
            logging.WARNING if short else logging.INFO,
            "Using %s%d usable %s pairs.%s",
            *("all " if short else "", len(chosen.cases), split, left_out),
        )
    if others:
        _add_negatives(selector, splits, others)
    return splits


def _add_negatives(selector: Selector, splits: Splits, others: dict[str, list[Pair]]) -> None:
    for split, candidates in others.items():
        # An attack's decoys are drawn on the very photos that it is, which is as it should be.
        used = {pair.photo for pair in splits.used if not pair.split.startswith(split)}
        name = f"{split} negatives"
        unused = (pair for pair in candidates if pair.photo not in used)
        splits.chosen[name] = selector.select(f"Choosing {name}", unused, limit=NEGATIVES)
    real = splits.cases("mining negatives")
    if len(real) >= FEWEST_PAIRS:
        count = len({case.pair.subject for case in real})
        kinds = ("word", "words") if real[0].pair.word else ("class", "classes")
        splits.negatives = f"{len(real)} pairs of {count} other {kinds[count > 1]}"
    else:
        own, reads_photos = splits.cases("mining"), selector.model.preprocessing is not None
        made = made_negatives([case.pair for case in own], reads_photos)
        splits.made = selector.select("Making negatives", made, limit=NEGATIVES).cases
        splits.negatives = (
            f"{len(splits.made)} made pairs, whose signal is another photo's baseline"
            + " or one of the demo's photos" * reads_photos
        )
    log.info("Negatives: %s.", splits.negatives)
