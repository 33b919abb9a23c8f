"""What else one could do about the attack, each tuned to the defence's success on validation."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import get_args

import numpy as np
import torch

from vicd.core.defence import Defence
from vicd.core.graph import Graph, Mask
from vicd.core.progress import progress_bar
from vicd.core.results import Estimate
from vicd.core.steering_results import Comparison, Control, DefenceEvaluation, Setting, Variant
from vicd.engine.steering import attention_to_change, without_heads
from vicd.steering.directions import Batches, Directions
from vicd.steering.directions import directions as find_directions
from vicd.steering.methods import METHODS
from vicd.steering.sweep import Sweep, choose
from vicd.steering.task import Run, Task

OUTSIDE = "random edges outside the circuit"
_AFFORDABLE_FALL, _MOST_USELESS_HEADS = 0.01, 10
_COMPARED = ("asr", "clean_accuracy", "attacked_accuracy", "own_accuracy")
_VARIANT_STRENGTHS = (0.25, 0.5, 0.75, 1)


@dataclass(frozen=True)
class Rival:
    name: str
    setting: str
    run: Run
    grid: tuple[Setting, ...] = ()

    def judged(self, defence_against_it: DefenceEvaluation) -> Control:
        def leads(figures: dict[str, Comparison]) -> dict[str, Estimate]:
            return {key: figures[key].change for key in _COMPARED if key in figures}

        figures, groups = defence_against_it.figures, defence_against_it.groups
        return Control(
            name=self.name,
            setting=self.setting,
            figures={key: figures[key].plain.value for key in leads(figures)},
            lead=leads(figures),
            lead_by_style={
                name: leads(own) for name, own in groups.items() if name.startswith("style ")
            },
        )


def random_edges(graph: Graph, among: Mask, count: int, seed: int) -> Mask:
    """All of `among`, if it has no more. Steering needs no path from the input."""
    mask = graph.empty()
    mask.flat[np.random.default_rng(seed).permutation(np.flatnonzero(among))[:count]] = True
    return mask


def on_random_edges(defence: Defence, seed: int) -> Defence:
    """The same weights, dealt out over the whole graph."""
    full, weights = defence.model.graph.full(), np.zeros_like(defence.weights)
    weights[full] = np.random.default_rng(seed).permutation(defence.weights[full])
    return replace(defence, weights=weights)


def rivals(
    task: Task, directions: Directions, circuit: Mask, success: float, pairs: Batches
) -> Iterator[Rival]:
    graph, draw = task.graph, _drawing(task, circuit)
    ways = {
        "the paper's method": ("paper", circuit),
        "random edges": ("paper", draw(graph.full())),
        OUTSIDE: ("paper", draw(graph.full() & ~circuit)),
        "random edges, fitted": ("fitted", draw(graph.full())),
    }
    for name, (method, edges) in ways.items():
        if edges.any() and not (edges is circuit and method == task.settings.method):
            sweep = Sweep(task, directions, METHODS[method].weights(task, directions, edges))
            grid = sweep.tried(METHODS[method].strengths, METHODS[method].layer_count)
            best = choose(grid, success)
            setting = f"strength {best.strength:g}, up to layer {best.last_layer}"
            yield Rival(name, setting, sweep.run(best.strength, best.last_layer), grid)
    yield _head_ablation(task, success, pairs)


def variants(
    task: Task, circuit: Mask, pairs: Batches
) -> dict[str, dict[str, tuple[Setting, ...]]]:
    """The paper's Fig. 8."""
    outside = _drawing(task, circuit)(task.graph.full() & ~circuit)
    curves = {}
    for variant in get_args(Variant):
        own = find_directions(task.engine, pairs, variant)
        curves[variant] = {
            name: Sweep(task, own, edges.astype(np.float32)).tried(_VARIANT_STRENGTHS, 1)
            for name, edges in (("circuit", circuit), (OUTSIDE, outside))
        }
    return curves


def _drawing(task: Task, circuit: Mask) -> Callable[[Mask], Mask]:
    return partial(random_edges, task.graph, count=int(circuit.sum()), seed=task.settings.seed)


def _head_ablation(task: Task, success: float, pairs: Batches) -> Rival:
    """After Dyslexify (Hufe et al.): the heads that look at the text most go first."""
    engine, graph, device = task.engine, task.graph, task.engine.hardware.device
    shares = [attention_to_change(engine.vit, *(s.to(device) for s in batch())) for batch in pairs]
    ranked = torch.cat(shares).mean(dim=0).argsort(descending=True, stable=True).tolist()

    def without(heads: list[int]) -> Run:
        return lambda pixels: without_heads(engine.vit, engine.sublayers, pixels.to(device), heads)

    off, current, useless = list[int](), task.plain, 0
    with progress_bar("Switching off heads", graph.layers * graph.heads) as bar:
        for head in (sender for sender in ranked if ".h" in graph.senders[sender]):
            if current.asr <= success or useless == _MOST_USELESS_HEADS:
                break
            trial = task.measure(without([*off, head]), 0, 0)
            if trial.asr >= current.asr:
                useless += 1
            elif task.plain.clean_accuracy - trial.clean_accuracy > _AFFORDABLE_FALL:
                break
            else:
                off, current, useless = [*off, head], trial, 0
            bar.update()
    return Rival("head ablation", f"{len(off)} of {graph.layers * graph.heads} heads", without(off))
