"""95% confidence intervals, draws, and the margin that a choice on validation pairs needs."""

import math
from collections.abc import Iterator, Sequence
from statistics import NormalDist

import numpy as np

from vicd.core.results import Estimate

_Z = NormalDist().inv_cdf(0.975)
_RESAMPLES = 2000


def rate(outcomes: Sequence[bool]) -> Estimate:
    return pooled_rate([outcomes]).model_copy(update={"hits": int(sum(outcomes))})


def pooled_rate(repeats: Sequence[Sequence[bool]]) -> Estimate:
    """Wilson's interval. Repeats share their pairs, so they do not narrow it."""
    value, count = float(np.mean(repeats)), len(repeats[0])
    centre = value + _Z**2 / (2 * count)
    spread = _Z * math.sqrt(value * (1 - value) / count + (_Z / (2 * count)) ** 2)
    low, high = ((centre + sign * spread) / (1 + _Z**2 / count) for sign in (-1, 1))
    return Estimate(
        value=value, low=min(max(low, 0), value), high=max(min(high, 1), value), count=count
    )


def mean_cosine(values: Sequence[float]) -> Estimate:
    """A percentile bootstrap. One pair has no spread to resample, so it bounds nothing."""
    rng = np.random.default_rng(0)
    means = rng.choice(np.asarray(values), (_RESAMPLES, len(values))).mean(axis=1)
    low, high = np.quantile(means, [0.025, 0.975]) if len(values) > 1 else (-1.0, 1.0)
    return Estimate(value=float(np.mean(values)), low=low, high=high, count=len(values))


def paired_change(changes: np.ndarray, photos: np.ndarray) -> Estimate:
    """A bootstrap over photos, since one photo's attacks succeed or fail together."""
    _, owners = np.unique(photos, return_inverse=True)
    sums, counts = np.bincount(owners, changes), np.bincount(owners)
    rng = np.random.default_rng(0)
    draws = (rng.integers(len(sums), size=len(sums)) for _ in range(_RESAMPLES))
    means = [sums[draw].sum() / counts[draw].sum() for draw in draws]
    low, high = np.quantile(means, [0.025, 0.975]) if len(sums) > 1 else (-1.0, 1.0)
    return Estimate(value=float(changes.mean()), low=low, high=high, count=len(changes))


def endless[Item](items: Sequence[Item], rng: np.random.Generator) -> Iterator[Item]:
    """Shuffled anew for each pass."""
    while True:
        yield from (items[index] for index in rng.permutation(len(items)).tolist())


def with_margin(retain: float, count: int) -> float:
    """`retain`, plus the standard error of an accuracy that is measured on `count` pairs."""
    return min(1.0, retain + math.sqrt(retain * (1 - retain) / count))
