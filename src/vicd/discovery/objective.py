"""What learned gates are trained on: accuracy, silence on other classes, and agreement."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from jaxtyping import Bool, Float
from torch import Tensor

from vicd.core.settings import DEFAULT_GOALS
from vicd.discovery.task import Task
from vicd.evaluation.measures import Scores, agreement, lead
from vicd.evaluation.selection import Case, sides
from vicd.models.vit import Logits

type PerGoal = Float[Tensor, "3"]
"""For accuracy, false fire and agreement."""

WEIGHTS = torch.tensor([2.0, 2.0, 15.0])
_SAFE_LEAD = 2.5  # in logits
_BLUR = 0.3  # in logits; a rate that counts near misses in part is steadier
_TRAINING_SHARES = torch.tensor([0.45, 0.5])
"""Of the errors that the goals allow. Mining pairs flatter, and validation asks for a margin."""
_AGREEMENT_MARGIN, _AGREEMENT_UNIT = 0.02, 0.04
_CRITERION_SCALE = 10


class Objective:
    def __init__(self, task: Task) -> None:
        self._task = task
        goals = DEFAULT_GOALS | task.settings.model_dump(exclude_none=True)
        allowed = torch.tensor([1 - goals["retain"], goals["false_fire"]])
        self._allowed = (_TRAINING_SHARES * allowed).clamp(min=0.02)
        self._agreement = goals["agreement"] + _AGREEMENT_MARGIN
        if task.criterion is not None:
            self._criterion_unit = (abs(task.whole_effect()) or 1) / _CRITERION_SCALE

    def loss(self, cases: Sequence[Case], logits: Logits, weights: PerGoal = WEIGHTS) -> Scores:
        signal, baseline = (side.to(logits.device) for side in sides(cases))
        own, (for_accuracy, for_silence, for_agreement) = _own(cases, logits), weights.tolist()
        # A circuit is never asked to be surer than the model, so it gains nothing by inventing.
        wanted = self._rightness(cases, signal).clamp(max=_SAFE_LEAD)
        wrong = F.softplus(wanted - self._rightness(cases, logits))
        if self._task.criterion is not None and own.any():
            ours = [case for case in cases if case.target is not None]
            fall = self._task.score(ours, signal[own]) - self._task.score(ours, logits[own])
            wrong = wrong.masked_scatter(own, (fall.relu() / self._criterion_unit).to(wrong))
        apart = 1 - agreement(logits, signal, baseline)
        return torch.where(own, for_accuracy * wrong + for_agreement * apart, for_silence * wrong)

    def shortfalls(self, cases: Sequence[Case], logits: Logits) -> PerGoal:
        """0 where these pairs just meet a goal, and about 1 where they clearly miss it."""
        own, errors = _own(cases, logits), torch.sigmoid(-self._rightness(cases, logits) / _BLUR)
        rates = torch.stack([errors[own].mean(), errors[~own].mean().nan_to_num()])
        gap = self._agreement - agreement(logits, *sides(cases))[own].mean()
        return torch.cat([rates / self._allowed - 1, gap[None] / _AGREEMENT_UNIT])

    def _rightness(self, cases: Sequence[Case], logits: Logits) -> Scores:
        """Above 0 where a target's pair gets its class, or another class's gets no target."""
        favoured = torch.zeros(logits.shape, dtype=torch.bool)
        for row, case in zip(favoured, cases, strict=True):
            row[list(self._task.selector.targets) if case.target is None else case.target] = True
        ahead = lead(logits, favoured.to(logits.device))
        return ahead.where(_own(cases, logits), -ahead)


def _own(cases: Sequence[Case], like: Tensor) -> Bool[Tensor, " pair"]:
    return torch.tensor([case.target is not None for case in cases], device=like.device)
