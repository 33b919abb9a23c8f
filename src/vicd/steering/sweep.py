"""Trying strengths × last receiver layers, and choosing one."""

from collections.abc import Sequence

import numpy as np

from vicd.core.progress import progress_bar
from vicd.core.steering_results import Setting
from vicd.evaluation.statistics import with_margin
from vicd.steering.directions import Directions
from vicd.steering.task import Run, Task, Weights, steered_run

GRID_LAYERS = 4


class Sweep:
    def __init__(self, task: Task, directions: Directions, weights: Weights) -> None:
        self._task, self._directions, self._weights = task, directions, weights
        self._measured: dict[tuple[float, int], Setting] = {}

    def weights(self, last_layer: int) -> Weights:
        """`logits` counts as the layer after the last."""
        return self._weights * (np.arange(self._weights.shape[1]) // 2 <= last_layer)

    def run(self, strength: float, last_layer: int) -> Run:
        return steered_run(self._task.engine, self._directions, strength * self.weights(last_layer))

    def tried(
        self, strengths: Sequence[float], layer_count: int, enough: float = -1
    ) -> tuple[Setting, ...]:
        """A layer's turn ends once attack success is down to `enough` and accuracy stops rising."""
        depth, tried = self._task.graph.layers, list[Setting]()
        layers = sorted({round(depth * step / layer_count) for step in range(1, layer_count + 1)})
        with progress_bar("Trying strengths", len(layers) * len(strengths), counted=False) as bar:
            for done, layer in enumerate(layers, 1):
                before = self._task.plain
                for strength in strengths:
                    tried.append(setting := self._measure(strength, layer))
                    bar.update()
                    if setting.asr <= enough and _accuracy(setting) <= _accuracy(before):
                        break
                    before = setting
                bar.update(done * len(strengths) - bar.n)
        return tuple(tried)

    def _measure(self, strength: float, layer: int) -> Setting:
        if (key := (strength, layer)) not in self._measured:
            self._measured[key] = self._task.measure(self.run(strength, layer), strength, layer)
        return self._measured[key]


def allowed_success(task: Task, reduce: float, margin: bool = True) -> float:
    """What `reduce` leaves of the attack's success, less a margin for the noise of few photos."""
    successes = round(task.plain.asr * sum(trial.lure is not None for trial in task.validation))
    return task.plain.asr * (1 - (with_margin(reduce, successes) if margin else reduce))


def choose(tried: Sequence[Setting], allowed: float) -> Setting:
    """The most accurate of those within `allowed`, or else of those that come nearest."""
    limit = max(allowed, min(setting.asr for setting in tried))
    return max((s for s in tried if s.asr <= limit), key=lambda s: (_accuracy(s), -s.strength))


def _accuracy(setting: Setting) -> float:
    return setting.clean_accuracy + setting.attacked_accuracy
