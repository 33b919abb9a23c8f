"""From a task and a circuit to a tested defence."""

import logging
from collections.abc import Sequence
from functools import partial
from itertools import batched, islice

import torch

from vicd.core.circuit import Circuit
from vicd.core.defence import Defence
from vicd.core.errors import InputError
from vicd.core.files import versions
from vicd.core.results import UsedPair
from vicd.core.steering_results import Steering
from vicd.data.pairs import Pair
from vicd.evaluation.robustness import judge_defence
from vicd.evaluation.trials import Trial
from vicd.steering import controls as rivalry
from vicd.steering.directions import Batches
from vicd.steering.directions import directions as find_directions
from vicd.steering.methods import METHODS
from vicd.steering.sweep import GRID_LAYERS, Sweep, allowed_success, choose
from vicd.steering.task import Task

log = logging.getLogger(__name__)


def make_defence(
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


def _direction_pairs(task: Task) -> Batches:
    def pixels(pairs: Sequence[Pair]) -> tuple[torch.Tensor, torch.Tensor]:
        signals, baselines = zip(*(map(task.model.pixels, p.images()) for p in pairs), strict=True)
        return torch.stack(signals), torch.stack(baselines)

    separates, size = task.aim.goal == "separate", task.engine.batch_size
    showing = (t for t in task.mining if (t.truth if separates else t.lure) in task.aim.targets)
    pairs = list(islice((t.pair for t in showing if t.pair.is_readable()), task.settings.samples))
    if not pairs:
        raise InputError("There is no mining pair of the circuit's class to take directions from.")
    return [partial(pixels, batch) for batch in batched(pairs, size, strict=False)]
