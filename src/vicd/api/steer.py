"""`steer`."""

import logging
from contextlib import suppress
from pathlib import Path

from vicd.api.models import ModelSource, model_of
from vicd.api.running import runs_a_model, writes
from vicd.core.circuit import Circuit
from vicd.core.circuit_file import as_circuit, tensors_path
from vicd.core.defence import Defence
from vicd.core.defence_file import SUFFIX, is_defence, load_defence
from vicd.core.errors import InputError
from vicd.core.files import PathLike, already_exists, digest, versions
from vicd.core.steering_results import Goal, SteeringSettings
from vicd.data.loading import PairSource, load_pairs
from vicd.data.pairs import Pairs, content_hash
from vicd.engine.hardware import Hardware
from vicd.engine.patching import Engine
from vicd.evaluation.selection import unknown_subject
from vicd.evaluation.trials import Aim, Trial, in_turn
from vicd.models.model import Model
from vicd.steering.making import make_defence
from vicd.steering.task import Task, first_of_each_kind

_MOST = {"mining": 1024, "validation": 256, "test": 2048}  # of lured photos, and of clean ones

log = logging.getLogger(__name__)


@writes(folder=False)
@runs_a_model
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
    defence = make_defence(task, circuit, splits, pairs.notes, job)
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
