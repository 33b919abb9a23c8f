"""What one step of training changes: the edges' places, the loss's weights and the size."""

import math
from typing import TypeAlias

import torch
from jaxtyping import Float
from torch import Tensor

from vicd.discovery.objective import WEIGHTS, PerGoal

PerPair: TypeAlias = Float[Tensor, "pair edge"]

_LONGEST_GRADIENT = 1.5  # times the usual
_GAIN = 4.0
_LEAST_SHIFTS, _MOST_SHIFTS = torch.tensor([[0.5, 0.5, 0.25], [2.0, 2.0, 2.0]]).log()
_LOST_IN_HARDENING = 4.0
"""Soft gates agree better than the circuit that they become, by about this shortfall."""
_JUDGED = (0.2, 0.85)
"""The part of a round that moves the size. Before it the order is poor; after it, too set."""


class Descent:
    """Adam on the edges' places."""

    def __init__(self, places: Tensor) -> None:
        self._places, self._adam = places, torch.optim.Adam([places], betas=(0.8, 0.99))
        self._curvature, self._length, self._usual = _Average(0.03), _Average(0.05), _Average(0.1)

    def step(
        self, gradients: PerPair, gates: PerPair, felt: PerPair, rounding: float, rate: float
    ) -> None:
        """`gradients` are for the gates, and `felt` is how much of each reaches a place."""
        # A strong edge would settle half open, which no circuit can do. Rounding a gate g costs
        # curvature × g (1 − g) / 2, and the squared gradient stands in for the curvature.
        curvature = self._curvature(gradients.square().mean(dim=0))
        gradients = (gradients + rounding * curvature * (0.5 - gates)) * felt
        lengths = gradients.norm(dim=1, keepdim=True) + 1e-12
        gradients *= (_LONGEST_GRADIENT * self._length(lengths.mean()) / lengths).clamp(max=1)
        # The size is given, so an edge can only gain at the others' expense.
        gradients -= felt * gradients.sum(dim=1, keepdim=True) / felt.sum(dim=1, keepdim=True)

        self._places.grad = mean = -gradients.mean(dim=0)
        # Plain Adam would move an edge that hardly matters as fast as one that does.
        usual = self._usual(mean.norm() / felt.mean(dim=0).sum().sqrt())
        self._adam.param_groups[0].update(lr=rate, eps=float(usual) / 4 + 1e-20)
        self._adam.step()


class Balance:
    """Shifts weight to the goals that are further off, and may size the circuit to meet them."""

    def __init__(self, size: float, most: int, steps: int, resize: bool) -> None:
        self.cut, self._most = math.log(size), math.log(most)
        self._gain, self._resize = _GAIN / steps, resize
        self._shifts, self._recent = torch.zeros(3), _Average(0.05)

    @property
    def weights(self) -> PerGoal:
        return WEIGHTS * self._shifts.exp()

    def step(self, shortfalls: PerGoal, done: float) -> None:
        misses, fires, apart = self._recent(shortfalls).tolist()
        if done < _JUDGED[0]:
            return
        expected = apart + _LOST_IN_HARDENING * (1 - done)
        pushes = torch.tensor([(misses - fires) / 2, (fires - misses) / 2, expected]).clamp(-1, 1)
        self._shifts = (self._shifts + self._gain * pushes).clamp(_LEAST_SHIFTS, _MOST_SHIFTS)
        if self._resize:
            need = min(max((misses + fires) / 2, apart - 0.5), 1)
            self.cut += self._gain * need * max(0, 1 - done / _JUDGED[1])
            self.cut = min(max(self.cut, 0), self._most)


class _Average:
    """An exponential moving average that starts as a plain mean."""

    def __init__(self, rate: float) -> None:
        self._rate, self._count, self._value = rate, 0, torch.zeros(())

    def __call__(self, value: Tensor) -> Tensor:
        self._count += 1
        self._value = self._value + max(self._rate, 1 / self._count) * (value - self._value)
        return self._value
