"""What a search tries to keep high. Each criterion gives one score per pair."""

from collections.abc import Callable
from typing import TypeAlias

import torch
from jaxtyping import Float, Int
from torch import Tensor

from vicd.models.vit import Logits

Targets: TypeAlias = Int[Tensor, " pair"]
Scores: TypeAlias = Float[Tensor, " pair"]
Criterion: TypeAlias = Callable[[Logits, Targets, Logits], Scores]
"""From the circuit's logits, the targets and the full model's logits."""


def logit(logits: Logits, targets: Targets, full: Logits) -> Scores:
    return logits.gather(1, targets[:, None])[:, 0]


def kl(logits: Logits, targets: Targets, full: Logits) -> Scores:
    """Minus KL(full ‖ circuit). In fp64, because useful thresholds go down to 5e-8."""
    ours, theirs = logits.double().log_softmax(dim=1), full.double().log_softmax(dim=1)
    return (theirs.exp() * (ours - theirs)).sum(dim=1)


def margin(logits: Logits, targets: Targets, full: Logits) -> Scores:
    others = logits.scatter(1, targets[:, None], -torch.inf)
    return logit(logits, targets, full) - others.logsumexp(dim=1)


CRITERIA: dict[str, Criterion] = {"logit": logit, "kl": kl, "margin": margin}
