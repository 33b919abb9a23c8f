"""When an edge has been tested on enough pairs."""

import math
from functools import cache

import numpy as np
from jaxtyping import Float
from scipy.special import stdtrit

LOOK_EVERY = 8
_RISK = 0.03


def is_settled(drops: Float[np.ndarray, " pair"], threshold: float, total: int) -> bool:
    """Whether the mean over all `total` pairs will very likely fall on the same side."""
    seen = len(drops)
    if seen % LOOK_EVERY:
        return False
    # The pairs still to come are finite in number, which shrinks the error towards the end.
    error = drops.std(ddof=1) * math.sqrt(1 / seen - 1 / total)
    return bool(abs(drops.mean() - threshold) >= _critical_value(seen) * error)


@cache
def _critical_value(seen: int) -> float:
    return float(stdtrit(seen - 1, 1 - _RISK))
