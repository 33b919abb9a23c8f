"""What one step of training changes: the edges' merits, the loss's weights and the size."""

import math

import torch
from jaxtyping import Float
from torch import Tensor

from vicd.discovery.objective import WEIGHTS, PerGoal

type PerPair = Float[Tensor, "pair edge"]

_LONGEST_GRADIENT = 1.5  # times the usual
_WEIGHT_GAIN, _SIZE_GAIN = 4.0, 7.0
_LARGEST_SHIFT = math.log(2)
_LOST_IN_HARDENING = 3.0
"""Soft gates agree better than the circuit that they become, by about this shortfall."""
_JUDGED = (0.08, 0.8)
"""The part of a round that moves the size. Before it the order is poor; after it, too set."""


class Descent:
    """Adam on the edges' merits."""

    def __init__(self, merits: Tensor) -> None:
        self._merits, self._adam = merits, torch.optim.Adam([merits], betas=(0.8, 0.99))
        self._curvature, self._length, self._usual = _Average(0.03), _Average(0.05), _Average(0.1)

    def step(self, gradients: PerPair, gates: PerPair, rounding: float, rate: float) -> None:
        # A strong edge would settle half open, which no circuit can do. Rounding a gate g costs
        # curvature × g (1 − g) / 2, and the squared gradient stands in for the curvature.
        curvature = self._curvature(gradients.square().mean(dim=0))
        moving = (gates > 0) & (gates < 1)
        gradients = (gradients + rounding * curvature * (0.5 - gates)) * moving
        lengths = gradients.norm(dim=1, keepdim=True) + 1e-12
        gradients *= (_LONGEST_GRADIENT * self._length(lengths.mean()) / lengths).clamp(max=1)
        # The size is given, so an edge can only gain at the others' expense.
        gradients -= moving * (gradients.sum(dim=1) / moving.sum(dim=1).clamp(min=1))[:, None]

        self._merits.grad = mean = gradients.mean(dim=0)
        # Plain Adam would move an edge that hardly matters as fast as one that does.
        usual = self._usual(mean.square().mean().sqrt())
        self._adam.param_groups[0].update(lr=rate, eps=float(usual) + 1e-20)
        self._adam.step()


class Balance:
    """Shifts weight to the goals that are further off, and may size the circuit to meet them."""

    def __init__(self, steps: int, resize: bool) -> None:
        self._steps, self._resize, self._scale = steps, resize, 1.0
        self._shifts, self._recent = torch.zeros(3), _Average(0.1)

    @property
    def weights(self) -> PerGoal:
        return WEIGHTS * self._shifts.exp()

    def resized(self, size: float, most: int) -> float:
        self._scale = min(max(self._scale, 1 / size), most / size)
        return self._scale * size

    def step(self, shortfalls: PerGoal, done: float) -> None:
        misses, fires, apart = self._recent(shortfalls).tolist()
        if done < _JUDGED[0]:
            return
        apart += _LOST_IN_HARDENING * (1 - done)
        pushes = torch.tensor([(misses - fires) / 2, (fires - misses) / 2, apart]).clamp(-1, 1)
        self._shifts += _WEIGHT_GAIN / self._steps * pushes
        self._shifts.clamp_(-_LARGEST_SHIFT, _LARGEST_SHIFT)
        if self._resize:
            need = min(max((misses + fires) / 2, apart - 1), 1)
            self._scale *= math.exp(_SIZE_GAIN / self._steps * need * max(0, 1 - done / _JUDGED[1]))


class _Average:
    """An exponential moving average that starts as a plain mean."""

    def __init__(self, rate: float) -> None:
        self._rate, self._count, self._value = rate, 0, torch.zeros(())

    def __call__(self, value: Tensor) -> Tensor:
        self._count += 1
        self._value = self._value + max(self._rate, 1 / self._count) * (value - self._value)
        return self._value
