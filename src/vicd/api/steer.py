"""`steer`."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path

import torch

from vicd.api.models import ModelSource, model_of
from vicd.core.circuit import Circuit
from vicd.core.circuit_file import as_circuit, tensors_path
from vicd.core.defence import Defence
from vicd.core.defence_file import SUFFIX, is_defence, load_defence
from vicd.core.errors import InputError
from vicd.core.files import PathLike, already_exists, digest, versions
from vicd.core.results import UsedPair
from vicd.core.steering_results import Goal, Steering, SteeringSettings
from vicd.data.loading import PairSource, load_pairs
from vicd.data.pairs import Pair, Pairs, content_hash
from vicd.engine.hardware import Hardware
from vicd.engine.patching import Engine
from vicd.evaluation.robustness import judge_defence
from vicd.evaluation.selection import unknown_subject
from vicd.evaluation.trials import Aim, Trial, in_turn
from vicd.models.model import Model
from vicd.steering import controls as rivalry
from vicd.steering.directions import Batches
from vicd.steering.directions import directions as find_directions
from vicd.steering.methods import METHODS
from vicd.steering.sweep import GRID_LAYERS, Sweep, allowed_success, choose
from vicd.steering.task import Task, first_of_each_kind

_MOST = {"mining": 1024, "validation": 256, "test": 2048}  # of lured photos, and of clean ones

log = logging.getLogger(__name__)


@torch.no_grad()
def steer(
    model: ModelSource | None,
    circuit: Circuit | PathLike,
    pairs: PairSource,
    *,
    method: str = "fitted",
    directions: str = "pre-mean",
    reduce: float | None = None,
    strength: float | None = None,
    separate: str | int | None = None,
    samples: int = 160,
    steps: int = 200,
    seed: int = 0,
    controls: bool = False,
    out: PathLike | None = None,
    force: bool = False,
    device: str = "auto",
    precision: str = "auto",
    memory: str | int | None = None,
) -> Defence:
    """Steer a model along a circuit. The test figures are in `defence.evaluation`.

    On attacked pairs this defends against the circuit's words. On class pairs it suppresses the
    circuit's class.

    Args:
        model: The circuit's model, or None to load it by the name that the circuit holds.
        method: "fitted" trains a strength for each edge. "paper" gives all edges one.
        directions: "pre-mean", "pre-medoid", "post-mean" or "post-medoid".
        reduce: Choose a setting that cuts attack success by this share. 0.95 by default.
        strength: Or take this strength, on all of the circuit's edges.
        separate: Or stop this class being taken for the circuit's, and keep both recalls high.
        samples: The most pairs to take directions from. `seed` draws them.
        steps: Training steps for "fitted".
        controls: Also run the full grid, random edges and head ablation, for the report.
        out: Where to save the defence.
        force: Replace a different result at `out`.
    """
    settings = SteeringSettings.from_options(
        method=method,
        directions=directions,
        reduce=reduce,
        strength=strength,
        separate=separate,
        samples=samples,
        steps=steps,
        seed=seed,
        controls=controls,
    )
    hardware = Hardware.choose(device, precision, memory)
    earlier = None if out is None else _earlier(Path(out), circuit, settings, force)
    circuit = as_circuit(circuit)
    if not len(circuit):
        raise InputError("This circuit has no edges to steer along.")
    pairs, model = load_pairs(pairs), model_of(circuit.model, model, device)
    aim = _aim(model, circuit, pairs, separate)
    splits = _splits(aim, circuit, pairs, seed)

    sides = (side for trials in splits.values() for t in trials for side in _contents(t))
    job = digest(
        *(versions()["vicd"], hardware.precision, settings.model_dump_json(), model.behaviour()),
        *(repr((circuit.edges, circuit.targets, circuit.model.labels)), *sides),
    )
    if earlier is not None:
        if earlier.steering is None or earlier.steering.job != job:
            raise already_exists(Path(out or ""))
        log.info("%s already holds this result.", out)
        return earlier

    engine = Engine(model.vit, hardware)
    task = Task(settings, model, engine, aim, splits["mining"], splits["validation"])
    defence = _made(task, circuit, splits, pairs.notes, job)
    if out is not None:
        defence.save(out, force=force)
    return defence


def _earlier(
    out: Path, circuit: Circuit | PathLike, settings: SteeringSettings, force: bool
) -> Defence | None:
    """Refuses what it can before any model is loaded."""
    if not is_defence(out) or out.is_dir():
        raise InputError(f"--out {out} must be a file name that ends in {SUFFIX}.")
    if not isinstance(circuit, Circuit) and out.resolve() == tensors_path(Path(circuit)).resolve():
        raise InputError(f"--out {out} holds the circuit's own tensors. Choose another name.")
    if force or not out.exists():
        return None
    with suppress(InputError):
        if (earlier := load_defence(out)).steering and earlier.steering.settings == settings:
            return earlier
    raise already_exists(out)


def _aim(model: Model, circuit: Circuit, pairs: Pairs, separate: str | int | None) -> Aim:
    goal: Goal = "defend" if any(pair.word for pair in pairs) else "suppress"
    if separate is None:
        alias = unknown_subject(pairs, model.labels, circuit.targets)
        return Aim(goal, model.labels, circuit.targets, alias=alias)
    other = model.labels.index(separate, "--separate")
    if goal == "defend" or len(circuit.targets) > 1 or other in circuit.targets:
        raise InputError("--separate takes one class's circuit, class pairs, and another class.")
    return Aim("separate", model.labels, circuit.targets, other)


def _splits(aim: Aim, circuit: Circuit, pairs: Pairs, seed: int) -> dict[str, list[Trial]]:
    splits, shuffled = dict[str, list[Trial]](), in_turn(pairs, seed)
    for split, most in _MOST.items():
        used = {pair.photo for pair in circuit.used} if split == "test" else set()
        used |= {trial.pair.photo for trials in splits.values() for trial in trials}
        trials = aim.trials(p for p in shuffled if p.split == split and p.photo not in used)
        splits[split] = first_of_each_kind(
            (t for t in trials if t.lure in (None, *aim.targets)), most
        )
        if not any(trial.lure is not None for trial in splits[split]):
            name = circuit.target if aim.other_class is None else aim.labels.name(aim.other_class)
            raise InputError(
                f"{pairs.name} has no {split} pairs for {name!r}. Give the pairs that the circuit "
                "was found on, or add photos."
            )
    return splits


def _contents(trial: Trial) -> list[str]:
    sides = map(content_hash, (trial.pair.signal, trial.pair.baseline))
    return [*sides, repr((trial.truth, trial.lure, trial.pair.split))]


def _direction_pairs(task: Task) -> Batches:
    def pixels(pairs: Sequence[Pair]) -> tuple[torch.Tensor, torch.Tensor]:
        signals, baselines = zip(*(map(task.model.pixels, p.images()) for p in pairs), strict=True)
        return torch.stack(signals), torch.stack(baselines)

    separates, size = task.aim.goal == "separate", task.engine.batch_size
    showing = (t for t in task.mining if (t.truth if separates else t.lure) in task.aim.targets)
    pairs = list(islice((t.pair for t in showing if t.pair.is_readable()), task.settings.samples))
    if not pairs:
        raise InputError("There is no mining pair of the circuit's class to take directions from.")
    return [partial(pixels, pairs[start : start + size]) for start in range(0, len(pairs), size)]


def _made(
    task: Task, circuit: Circuit, splits: dict[str, list[Trial]], notes: tuple[str, ...], job: str
) -> Defence:
    settings, way, pairs = task.settings, METHODS[task.settings.method], _direction_pairs(task)
    directions = find_directions(task.engine, pairs, settings.directions)
    sweep = Sweep(task, directions, way.weights(task, directions, circuit.mask))
    if settings.strength is not None:
        (chosen,) = tried = sweep.tried([settings.strength], 1)
    elif settings.reduce is None:
        chosen = choose(tried := sweep.tried(way.strengths, way.layer_count), 1)
    else:
        allowed = allowed_success(task, settings.reduce)
        chosen = choose(tried := sweep.tried(way.strengths, way.layer_count, allowed), allowed)
        if chosen.asr > allowed_success(task, settings.reduce, margin=False):
            notes += (
                f"No setting cut attack success by {settings.reduce:.0%} on validation photos. "
                f"This one came nearest, with {1 - chosen.asr / task.plain.asr:.0%}.",
            )
            log.warning(notes[-1])

    rivals, variants, grids = [], {}, {"circuit": tried}
    if settings.controls:
        rivals = list(rivalry.rivals(task, directions, circuit.mask, chosen.asr, pairs))
        variants = rivalry.variants(task, circuit.mask, pairs)
        grids["circuit"] = sweep.tried(sorted({*way.strengths, chosen.strength}), GRID_LAYERS)
        grids |= {rival.name: rival.grid for rival in rivals if rival.grid}
    runs = [sweep.run(chosen.strength, chosen.last_layer), *(rival.run for rival in rivals)]
    evaluation, leads = judge_defence(
        task.model, task.engine, task.aim, splits["test"], runs, notes
    )
    used = (
        UsedPair(pair=trial.pair.name, photo=trial.pair.photo, split=f"steering {split}")
        for split in ("mining", "validation")
        for trial in splits[split]
    )
    return Defence(
        task.model.card,
        task.model.vit.input_shape,
        task.aim.goal,
        circuit.targets,
        directions.numpy(),
        sweep.weights(chosen.last_layer),
        chosen.strength,
        task.aim.other_class,
        circuit.used + tuple({pair.photo: pair for pair in used}.values()),
        Steering(
            settings=settings,
            plain=task.plain,
            chosen=chosen,
            grids=grids,
            variants=variants,
            controls=tuple(r.judged(lead) for r, lead in zip(rivals, leads, strict=True)),
            versions=versions(),
            job=job,
        ),
        evaluation,
    )
