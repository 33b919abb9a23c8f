"""`discover`."""

import logging
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from importlib.metadata import version
from itertools import chain
from pathlib import Path
from typing import Any

from vicd.api.models import ModelSource, load_model
from vicd.api.running import runs_a_model, writes
from vicd.api.splits import Splits, choose_splits, negative_candidates
from vicd.core.circuit import Circuit
from vicd.core.destination import Destination
from vicd.core.errors import InputError
from vicd.core.files import PathLike, digest, versions
from vicd.core.journal import Journal
from vicd.core.label_file import LabelSource, PromptSource
from vicd.core.ordering import order_names
from vicd.core.results import Discovery
from vicd.core.settings import Settings
from vicd.data.loading import PairSource, load_pairs
from vicd.data.pairs import Pair, content_hash
from vicd.discovery import METHODS
from vicd.discovery.criteria import CRITERIA, Criterion, fingerprint, on_cosines
from vicd.discovery.task import Task
from vicd.engine.hardware import Hardware
from vicd.engine.patching import Engine
from vicd.evaluation.faithfulness import MOST_TEST_PAIRS, judge
from vicd.evaluation.heat_maps import heat_maps
from vicd.evaluation.probe import with_probe
from vicd.evaluation.samples import choose_samples
from vicd.evaluation.selection import Selector

_MADE_NEGATIVES = (
    "There were no other classes to learn from, so the negatives were {}. Those are easy to "
    "tell apart, and the circuit may fire for real objects."
)

log = logging.getLogger(__name__)


@writes(folder=False)
@runs_a_model
def discover(
    model: ModelSource,
    pairs: PairSource,
    target: str | int | Sequence[str | int],
    *,
    labels: LabelSource | None = None,
    prompts: PromptSource | None = None,
    method: str | None = None,
    criterion: str | Criterion | None = None,
    threshold: float | None = None,
    edges: int | None = None,
    retain: float | None = None,
    false_fire: float | None = None,
    agreement: float | None = None,
    steps: int | None = None,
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
        model: As for `load_model`. A backbone gets a linear probe, fitted on the pairs.
        target: A class name, WordNet id or index, or several of them.
        labels, prompts: As for `load_model`.
        method: "learned", "sequential", "eap", "eap-ig" or "random". The default is "learned",
            or "sequential" if a threshold is given.
        criterion: What the search keeps high: "logit", "kl", "margin", or a function from
            (logits, targets, the full model's logits) to one score per pair.
        threshold: Remove the edges that lower the criterion by less than this.
        edges: Or prune until at most this many edges are left.
        retain: Or find the sparsest circuit with this accuracy. 0.9 if none of the three is given.
        false_fire: The most that a learned circuit may have beside `retain`. 0.1 by default.
        agreement: The least that a learned circuit must have beside `retain`. 0.65 by default.
        steps: Training steps for "learned", or integration steps for "eap-ig" (5 by default).
        samples: The most mining pairs to use. `seed` draws them.
        exact: Test every edge on every pair, as the paper does.
        paper_filter: Keep pairs whose baseline gives the class away, as the paper does.
        out: Where to save the circuit. With it, a stopped call resumes where it was.
        force: Replace a different result at `out`.
    """
    settings, score = search_settings(
        method,
        criterion,
        threshold=threshold,
        edges=edges,
        retain=retain,
        false_fire=false_fire,
        agreement=agreement,
        steps=steps,
        samples=samples,
        seed=seed,
        exact=exact,
        paper_filter=paper_filter,
    )
    way, hardware = METHODS[settings.method], Hardware.choose(device, precision, memory)
    destination = None if out is None else Destination(Path(out), settings, force)
    names = target if isinstance(target, Sequence) and not isinstance(target, str) else [target]
    if not names:
        raise InputError("Give at least one --target.")
    pairs = load_pairs(pairs)
    model = load_model(model, labels=labels, prompts=prompts, device=device)
    if not model.labels:
        model = with_probe(model, pairs, hardware, only_class=str(names[0]))
    targets = list(dict.fromkeys(map(model.labels.index, names)))
    if score and model.card.head:
        score = on_cosines(score, model.card.head.scale)

    selector = Selector(model, Engine(model.vit, hardware), pairs, targets, paper_filter)
    others = negative_candidates(selector, settings) if way.uses_negatives else {}
    answers = fingerprint(score, targets, len(model.labels), way.uses_gradients) if score else ""
    job = _job(selector, settings, answers, chain(*others.values()))
    if destination and (finished := destination.finished(job)) is not None:
        log.info("%s already holds this result.", out)
        return finished

    splits = choose_splits(selector, settings, others)
    journal = Journal(destination.journal_path(job) if destination else None)
    if len(journal):
        log.info("Resuming after %d measurements.", len(journal))
    task = Task(
        settings,
        score,
        selector,
        journal,
        mining=splits.cases("mining"),
        validation=splits.cases("validation"),
        mining_negatives=splits.cases("mining negatives") + splits.made,
        validation_negatives=splits.cases("validation negatives"),
    )
    circuit = _search(task, splits, job)
    if destination:
        circuit.save(destination.path, force=force)
    journal.discard()
    return circuit


def search_settings(
    method: str | None = None, criterion: str | Criterion | None = None, **options: Any
) -> tuple[Settings, Criterion | None]:
    """Checked, and with the method's defaults filled in."""
    method = method or ("learned" if options.get("threshold") is None else "sequential")
    way = _look_up("method", method, METHODS)
    criterion = criterion or way.criterion
    score = _look_up("criterion", criterion, CRITERIA) if isinstance(criterion, str) else criterion
    if callable(criterion):
        criterion = f"function {getattr(criterion, '__name__', type(criterion).__name__)}"
    return Settings.from_options(way.options, method=method, criterion=criterion, **options), score


def _look_up[Choice](option: str, name: str, known: Mapping[str, Choice]) -> Choice:
    if name not in known:
        raise InputError(f"--{option} takes {', '.join(known)}, not {name!r}.")
    return known[name]


def _job(selector: Selector, settings: Settings, criterion: str, negatives: Iterable[Pair]) -> str:
    """A hash of all that the result depends on, so that nothing stale is resumed or reused."""
    engine, model, card, parts = selector.engine, selector.model, selector.model.card, []
    head = repr((card.head.templates, card.head.prompts, card.head.photos)) if card.head else ""
    for pair in selector.pairs:
        parts += [pair.name, pair.given_split, pair.given_source, str(pair.subject)]
    for pair in chain(filter(selector.is_target, selector.pairs), negatives):
        parts += [content_hash(pair.signal), content_hash(pair.baseline)]
    return digest(
        *(version("vicd"), engine.hardware.precision, settings.model_dump_json(), criterion),
        *(model.behaviour(), repr((card.labels, selector.targets)), head, *parts),
    )


def _search(task: Task, splits: Splits, job: str) -> Circuit:
    selector, settings, graph = task.selector, task.settings, task.graph
    found = METHODS[settings.method].find(task)
    if not found.mask.any():
        log.warning("No edge is left. Lower --threshold, or raise --edges.")
    notes = [_MADE_NEGATIVES.format(splits.negatives)] if splits.made else []
    if settings.retain is not None and found.size == graph.total_edges:
        notes.append("No smaller circuit met the goals on validation pairs, so all edges are kept.")
        log.warning(notes[-1])
    hardware, head = selector.engine.hardware, selector.model.card.head
    circuit = Circuit(
        selector.model.card,
        selector.targets,
        graph.names(found.mask),
        used=splits.used + (head.photos if head else ()),
        scores=found.scores,
        order=order_names(graph, found.order),
        discovery=Discovery(
            settings=settings,
            sweeps=found.sweeps,
            chosen=found.chosen,
            tried=found.tried,
            negatives=splits.negatives,
            notes=tuple(notes),
            dropped=sum((chosen.dropped for chosen in splits.chosen.values()), Counter()),
            device=hardware.device.type,
            precision=hardware.precision,
            versions=versions(),
            job=job,
        ),
    )
    return examined(selector, circuit)


def examined(selector: Selector, circuit: Circuit) -> Circuit:
    """With its test figures, and all that its report shows."""
    evaluation, cases = judge(selector, circuit, limit=MOST_TEST_PAIRS)
    samples, thumbnails = choose_samples(cases, selector.model.labels, selector.targets)
    heat = heat_maps(selector, circuit.mask, cases)
    return replace(
        circuit, evaluation=evaluation, samples=samples, thumbnails=thumbnails, heat=heat
    )
