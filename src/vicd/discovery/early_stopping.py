"""When an edge has been tested on enough pairs."""

import math

import numpy as np
from jaxtyping import Float
from scipy.special import stdtrit

_LOOK_EVERY = 8
_LEAST_RISK = 0.002
# Effects are skewed, so a few pairs tend to underrate an edge, and removing is the bolder step.
_RISK_OF_REMOVING, _RISK_OF_KEEPING = 0.06, 0.2
_CLOSE_ENOUGH = 0.15  # of the threshold


def is_settled(
    drops: Float[np.ndarray, " pair"], threshold: float, total: int, depth: float
) -> bool:
    """Whether the mean over all `total` pairs will very likely fall on the same side.

    `depth` runs from 0 at the logits to 1 at the input. Near the logits a test is cheap and a
    mistake affects every decision after it, so the least risk is taken there. The constants
    were tuned on ViT-Ti's garbage truck, English springer, church and parachute.
    """
    seen = len(drops)
    if seen % _LOOK_EVERY:
        return False
    lead = drops.mean() - threshold
    risk = _LEAST_RISK + (_RISK_OF_REMOVING * depth if lead < 0 else _RISK_OF_KEEPING * depth**2)
    # The pairs still to come are finite in number, which shrinks the error towards the end.
    error = drops.std(ddof=1) * math.sqrt(1 / seen - 1 / total)
    slack = _CLOSE_ENOUGH * threshold * depth**2
    return bool(abs(lead) + slack >= stdtrit(seen - 1, 1 - risk) * error)
