"""What a steering method is given, and how it tries a setting on validation photos."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import partial

import numpy as np
import torch
from jaxtyping import Float

from vicd.core.defence import Defence
from vicd.core.errors import InputError
from vicd.core.steering_results import Setting, SteeringSettings
from vicd.engine.patching import Engine
from vicd.engine.steering import Steered
from vicd.evaluation.trials import Aim, Trial, batches, outcomes, outputs, with_guessed_truths
from vicd.models.model import Model
from vicd.models.vit import Logits, Pixels
from vicd.steering.directions import Directions

Weights = Float[np.ndarray, "sender receiver"]
Run = Callable[[Pixels], Logits]


class Task:
    """A method never sees a test photo."""

    def __init__(
        self,
        settings: SteeringSettings,
        model: Model,
        engine: Engine,
        aim: Aim,
        mining: Sequence[Trial],
        validation: Sequence[Trial],
    ) -> None:
        self.settings, self.model, self.engine, self.aim = settings, model, engine, aim
        self.mining, self.graph = mining, engine.graph
        self._batches = list(batches(model, validation, engine.batch_size, Counter()))
        trials, (plain,) = outputs("Validating", [engine.forward], self._batches, len(validation))
        self.validation = with_guessed_truths(trials, plain)
        self.plain = self._setting(plain, 0, 0)
        if self.plain.asr == 0 and settings.strength is None:
            raise InputError(
                "The model already resists all of these validation photos, so there is nothing "
                "to choose a strength by. Give --strength, or other pairs."
            )

    def measure(self, run: Run, strength: float, last_layer: int) -> Setting:
        logits = torch.cat([run(pixels).cpu() for _, pixels in self._batches])
        return self._setting(logits, strength, last_layer)

    def _setting(self, logits: Logits, strength: float, last_layer: int) -> Setting:
        found = outcomes(self.validation, logits, self.aim.targets)

        def mean(key: str) -> float:
            counted = found[key][~np.isnan(found[key])]
            return float(counted.mean()) if len(counted) else 0.0

        return Setting(
            strength=strength,
            last_layer=last_layer,
            asr=mean("asr"),
            # Two classes are told apart when both are recalled.
            clean_accuracy=mean(
                "own_accuracy" if self.aim.goal == "separate" else "clean_accuracy"
            ),
            attacked_accuracy=mean("attacked_accuracy"),
        )


def steered_run(engine: Engine, directions: Directions, strengths: Weights) -> Run:
    model = Steered(engine.vit, directions, torch.tensor(strengths).float(), engine.sublayers)
    return partial(_on_device, model, engine.hardware.device)


def defended_run(engine: Engine, defence: Defence) -> Run:
    return steered_run(engine, torch.tensor(defence.directions), defence.strengths)


def _on_device(run: Run, device: torch.device, pixels: Pixels) -> Logits:
    return run(pixels.to(device))


def first_of_each_kind(trials: Iterable[Trial], most: int) -> list[Trial]:
    """Up to `most` lured photos, and as many clean ones."""
    counts, chosen = Counter[bool](), []
    for trial in trials:
        counts[trial.lure is None] += 1
        chosen += [trial] if counts[trial.lure is None] <= most else []
    return chosen
