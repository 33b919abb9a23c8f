"""What a search tries to keep high. Each criterion gives one score per pair."""

from collections.abc import Callable, Sequence

import torch

from vicd.core.errors import InputError
from vicd.core.files import digest
from vicd.evaluation import measures
from vicd.evaluation.measures import Scores, Targets
from vicd.models.vit import Logits

type Criterion = Callable[[Logits, Targets, Logits], Scores]
"""From the circuit's logits, the targets and the full model's logits."""


def logit(logits: Logits, targets: Targets, full: Logits) -> Scores:
    return logits.gather(1, targets[:, None])[:, 0]


def kl(logits: Logits, targets: Targets, full: Logits) -> Scores:
    """Minus KL(full ‖ circuit). In fp64, because useful thresholds go down to 5e-8."""
    ours, theirs = logits.double().log_softmax(dim=1), full.double().log_softmax(dim=1)
    return (theirs.exp() * (ours - theirs)).sum(dim=1)


def margin(logits: Logits, targets: Targets, full: Logits) -> Scores:
    return measures.margin(logits, targets)


CRITERIA: dict[str, Criterion] = {"logit": logit, "kl": kl, "margin": margin}


def on_cosines(criterion: Criterion, scale: float) -> Criterion:
    """For CLIP, the paper's two criteria and their thresholds leave out the logit scale."""
    if scale == 1 or criterion not in (logit, kl):
        return criterion
    return lambda logits, targets, full: criterion(
        logits.double() / scale, targets, full.double() / scale
    )


def fingerprint(
    criterion: Criterion, classes: Sequence[int], labels: int, differentiable: bool
) -> str:
    """Tries a criterion on made-up logits. Its answers tell one user's function from another."""
    generator, targets = torch.Generator().manual_seed(0), torch.tensor([*classes] * 8)
    logits, full = 5 * torch.randn(2, len(targets), labels, generator=generator)
    with torch.set_grad_enabled(differentiable):
        scores = criterion(logits.requires_grad_(differentiable), targets, full)
    if not torch.is_tensor(scores) or scores.shape != targets.shape or not scores.isfinite().all():
        raise InputError(
            "A criterion takes (logits, targets, full_logits), and must return a tensor with one "
            "finite score per pair."
        )
    if differentiable and not scores.requires_grad:
        raise InputError(
            "This method follows the criterion's gradient, and yours has none. Write it with "
            'differentiable torch operations, or use method="sequential".'
        )
    return digest(repr(scores.tolist()))
