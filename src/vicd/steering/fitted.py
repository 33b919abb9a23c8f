"""A strength for each edge, trained to undo the attack and leave clean photos alone."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from vicd.core.graph import Mask
from vicd.core.progress import progress_bar
from vicd.engine.steering import Steered
from vicd.evaluation.measures import lead
from vicd.evaluation.statistics import endless
from vicd.evaluation.trials import Trial, batches
from vicd.models.vit import Logits
from vicd.steering.directions import Directions
from vicd.steering.task import Task, Weights

_LURED, _OTHERS, _OWN = 8, 6, 2  # photos in a step; the last are of the targets' own classes
_FIRST_STRENGTH, _MOST_STRENGTH, _LEARNING_RATE = 0.1, 4.0, 0.08
_CLEAN_WEIGHT, _LURE_WEIGHT, _SAFE_LEAD = 4.0, 0.5, 1.0


def fit(task: Task, directions: Directions, edges: Mask) -> Weights:
    engine, mask, steps = task.engine, torch.tensor(edges).float(), task.settings.steps
    model = Steered(engine.vit, directions, mask, engine.sublayers)
    strengths = (_FIRST_STRENGTH * model.strengths).requires_grad_()
    optimiser = torch.optim.Adam([strengths], _LEARNING_RATE)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
    teacher, size = _Teacher(task), 2 * engine.footprint.gradient_batch_size()
    with progress_bar("Fitting strengths", steps) as bar:
        for drawn in islice(_draws(task), steps):
            optimiser.zero_grad()
            for trials, pixels in batches(task.model, drawn, size, Counter()):
                wanted = teacher(trials)
                with torch.enable_grad():
                    logits = model(pixels.to(engine.hardware.device), strengths * model.strengths)
                    _loss(trials, logits.cpu(), wanted).backward()
            optimiser.step()
            schedule.step()
            strengths.clamp_(0, _MOST_STRENGTH)
            bar.update()
    mask[model.senders] = (strengths * model.strengths).cpu()
    return mask.numpy()


def _loss(trials: Sequence[Trial], logits: Logits, wanted: Logits) -> Tensor:
    lures = torch.zeros_like(logits, dtype=torch.bool)
    for row, trial in zip(lures, trials, strict=True):
        row[[] if trial.lure is None else trial.lure] = True
    odds = wanted.masked_fill(lures, -torch.inf).softmax(dim=1)
    errors, lured = F.cross_entropy(logits, odds, reduction="none"), lures.any(dim=1)
    tempted = F.softplus(lead(logits[lured], lures[lured]) + _SAFE_LEAD)
    return errors[lured].sum() + _LURE_WEIGHT * tempted.sum() + _CLEAN_WEIGHT * errors[~lured].sum()


class _Teacher:
    """The plain model's logits for each photo without its lure."""

    def __init__(self, task: Task) -> None:
        self._task, self._known = task, dict[tuple[str, bool], Tensor]()

    def __call__(self, trials: Sequence[Trial]) -> Logits:
        task = self._task
        if task.aim.goal != "separate":
            trials = [t if t.lure is None else replace(t, on_baseline=True) for t in trials]
        keys = [(trial.pair.photo, trial.on_baseline) for trial in trials]
        if new := {k: t for k, t in zip(keys, trials, strict=True) if k not in self._known}:
            pixels = torch.stack([trial.pixels(task.model) for trial in new.values()])
            self._known |= zip(new, task.engine.forward(pixels).cpu(), strict=True)
        return torch.stack([self._known[key] for key in keys])


def _draws(task: Task) -> Iterator[list[Trial]]:
    rng = np.random.default_rng(task.settings.seed)
    clean = [trial for trial in task.mining if trial.lure is None]
    own = [trial for trial in clean if trial.truth in task.aim.targets]
    lured = [trial for trial in task.mining if trial.lure is not None]
    kinds = [(lured, _LURED), (clean, _OTHERS), (own or clean, _OWN)]
    streams = [(endless(trials, rng), count) for trials, count in kinds if trials]
    while True:
        yield [trial for stream, count in streams for trial in islice(stream, count)]
