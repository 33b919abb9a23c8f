"""`discover`."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import torch
from torch import nn

from vicd.core.circuit import Circuit
from vicd.core.destination import Destination
from vicd.core.errors import InputError
from vicd.core.files import PathLike, digest
from vicd.core.journal import Journal
from vicd.core.results import Discovery, UsedPair, describe_counts
from vicd.core.settings import Settings
from vicd.data.loading import PairSource, load_pairs
from vicd.data.pairs import content_hash
from vicd.discovery import METHODS
from vicd.discovery.criteria import CRITERIA
from vicd.discovery.task import Task
from vicd.engine.hardware import Hardware
from vicd.engine.patching import Engine
from vicd.evaluation.faithfulness import judge, require_pairs
from vicd.evaluation.samples import choose_samples
from vicd.evaluation.selection import Selection, Selector
from vicd.models.loading import load_model
from vicd.models.model import Model

FEWEST_PAIRS = 4
MOST_VALIDATION_PAIRS = 256
_VERSIONED = ("vicd", "torch", "timm", "transformers", "pillow")

log = logging.getLogger(__name__)


@torch.no_grad()
def discover(
    model: Model | PathLike | nn.Module,
    pairs: PairSource,
    target: str | int | Sequence[str | int],
    *,
    method: str = "sequential",
    criterion: str = "logit",
    threshold: float | None = None,
    edges: int | None = None,
    retain: float | None = None,
    samples: int = 128,
    seed: int = 0,
    exact: bool = False,
    paper_filter: bool = False,
    out: PathLike | None = None,
    force: bool = False,
    device: str = "auto",
    precision: str = "auto",
    memory: str | int | None = None,
) -> Circuit:
    """Find the circuit behind a class. Its test figures are in `circuit.evaluation`.

    Args:
        target: A class name, WordNet id or index, or several of them.
        criterion: What pruning keeps high: "logit", "kl" or "margin".
        threshold: Remove the edges that lower the criterion by less than this.
        edges: Or prune until at most this many edges are left.
        retain: Or find the sparsest circuit with this accuracy. 0.9 if none of the three is given.
        samples: The most mining pairs to use. `seed` draws them.
        exact: Test every edge on every pair, as the paper does.
        paper_filter: Keep pairs whose baseline gives the class away, as the paper does.
        out: Where to save the circuit. With it, a stopped call resumes where it was.
        force: Replace a different result at `out`.
    """
    settings = Settings.from_options(
        method=method,
        criterion=criterion,
        threshold=threshold,
        edges=edges,
        retain=retain,
        samples=samples,
        seed=seed,
        exact=exact,
        paper_filter=paper_filter,
    )
    for option, value, known in (("method", method, METHODS), ("criterion", criterion, CRITERIA)):
        if value not in known:
            raise InputError(f"--{option} takes {', '.join(known)}, not {value!r}.")
    hardware = Hardware.choose(device, precision, memory)
    destination = None if out is None else Destination(Path(out), settings, force)
    pairs, model = load_pairs(pairs), load_model(model)
    targets = _target_indices(model, target)

    selector = Selector(model, Engine(model.vit, hardware), pairs, targets, paper_filter)
    job = _job(selector, settings)
    if destination and (finished := destination.finished(job)) is not None:
        log.info("%s already holds this result.", out)
        return finished

    splits = _select(selector, settings)
    journal = Journal(destination.journal_path(job) if destination else None)
    if len(journal):
        log.info("Resuming after %d measurements.", len(journal))
    circuit = _search(selector, settings, splits, journal, job)
    if destination:
        circuit.save(destination.path, force=force)
    journal.discard()
    return circuit


def _target_indices(model: Model, target: str | int | Sequence[str | int]) -> list[int]:
    names = target if isinstance(target, Sequence) and not isinstance(target, str) else [target]
    if not names:
        raise InputError("Give at least one --target.")
    return list(dict.fromkeys(map(model.labels.index, names)))


def _job(selector: Selector, settings: Settings) -> str:
    """A hash of all that the result depends on, so that nothing stale is resumed or reused."""
    engine, parts = selector.engine, []
    for pair in selector.pairs:
        parts += [pair.name, pair.given_split, pair.given_source]
        if selector.is_target(pair):
            parts += [content_hash(pair.signal), content_hash(pair.baseline)]
    return digest(
        *(version("vicd"), engine.hardware.precision, settings.model_dump_json()),
        *(selector.model.behaviour(), repr(selector.targets), *parts),
    )


def _select(selector: Selector, settings: Settings) -> dict[str, Selection]:
    """The mining and validation pairs, once it is sure that there is a test pair too."""
    wanted = {"mining": settings.samples}
    if settings.retain is not None:
        wanted["validation"] = MOST_VALIDATION_PAIRS
    splits: dict[str, Selection] = {}
    for split, limit in (wanted | {"test": 1}).items():
        used = {case.pair.photo for chosen in splits.values() for case in chosen.cases}
        candidates = selector.candidates(split, seed=settings.seed, without=used)
        splits[split] = selector.select(f"Choosing {split} pairs", candidates, limit=limit)
        require_pairs(selector, splits[split], split, min(limit, FEWEST_PAIRS))
    del splits["test"]
    for split, chosen in splits.items():
        left_out = f" Left out: {describe_counts(chosen.dropped)}." if chosen.dropped else ""
        short = split == "mining" and len(chosen.cases) < settings.samples
        log.log(
            logging.WARNING if short else logging.INFO,
            "Using %s%d usable %s pairs.%s",
            *("all " if short else "", len(chosen.cases), split, left_out),
        )
    return splits


def _search(
    selector: Selector, settings: Settings, splits: dict[str, Selection], journal: Journal, job: str
) -> Circuit:
    mining, validation = splits["mining"], splits.get("validation", Selection())
    task = Task(settings, selector, mining.cases, validation.cases, journal)
    found = METHODS[settings.method](task)
    if not found.mask.any():
        log.warning("No edge is left. Lower --threshold, or raise --edges.")
    card, hardware = selector.model.card, selector.engine.hardware
    circuit = Circuit(
        card,
        selector.targets,
        card.graph.names(found.mask),
        used=tuple(
            UsedPair(pair=case.pair.name, photo=case.pair.photo, split=split)
            for split, chosen in splits.items()
            for case in chosen.cases
        ),
        scores=found.scores,
        discovery=Discovery(
            settings=settings,
            sweeps=found.sweeps,
            chosen=found.chosen,
            dropped=mining.dropped + validation.dropped,
            device=hardware.device.type,
            precision=hardware.precision,
            versions={package: version(package) for package in _VERSIONED},
            job=job,
        ),
    )
    evaluation, cases = judge(selector, circuit)
    samples, thumbnails = choose_samples(cases, selector.model.labels, selector.targets)
    return replace(circuit, evaluation=evaluation, samples=samples, thumbnails=thumbnails)
