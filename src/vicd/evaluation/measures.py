"""What one pair's logits say about a circuit. All are differentiable."""

import torch
import torch.nn.functional as F
from jaxtyping import Bool, Float, Int
from torch import Tensor

from vicd.models.vit import Logits

type Targets = Int[Tensor, " pair"]
type Scores = Float[Tensor, " pair"]


def agreement(circuit: Logits, signal: Logits, baseline: Logits) -> Scores:
    """The cosine between the circuit's and the model's centred moves away from the baseline."""
    moves = (logits - baseline for logits in (circuit, signal))
    ours, theirs = (move - move.mean(dim=-1, keepdim=True) for move in moves)
    return F.cosine_similarity(ours, theirs, dim=-1)


def margin(logits: Logits, targets: Targets) -> Scores:
    others = logits.scatter(1, targets[:, None], -torch.inf)
    return logits.gather(1, targets[:, None])[:, 0] - others.logsumexp(dim=1)


def lead(logits: Logits, favoured: Bool[Tensor, "pair label"]) -> Scores:
    """By how much the best favoured class beats all others. Above 0, it is the top class."""
    best, best_other = (logits.where(side, -torch.inf).amax(1) for side in (favoured, ~favoured))
    return best - best_other
