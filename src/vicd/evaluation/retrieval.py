"""RoCOCO's image-to-text protocol: every image ranks all captions, true and altered."""

from collections.abc import Sequence

import torch
from jaxtyping import Float
from torch import Tensor

from vicd.core.retrieval_results import Recall

_ALTERED, _RANKS, _IMAGES_AT_ONCE = -1, (1, 5, 10), 256


def recall(
    images: Float[Tensor, "image feature"],
    true: Sequence[Float[Tensor, "caption feature"]],
    altered: Float[Tensor, "caption feature"],
) -> Recall:
    """`true` holds each image's own captions. All embeddings have unit length."""
    owners = torch.arange(len(true)).repeat_interleave(torch.tensor(list(map(len, true))))
    owners = torch.cat([owners, torch.full([len(altered)], _ALTERED)])
    captions, most = torch.cat([*true, altered]), min(max(_RANKS), len(owners))
    best = torch.cat(
        [(some @ captions.T).topk(most).indices for some in images.split(_IMAGES_AT_ONCE)]
    )
    hits = owners[best] == torch.arange(len(images))[:, None]
    r1, r5, r10 = (float(hits[:, :rank].any(dim=1).double().mean()) for rank in _RANKS)
    rsms = float((owners[best[:, 0]] == _ALTERED).double().mean())
    return Recall(r1=r1, r5=r5, r10=r10, rmean=(r1 + r5 + r10) / 3, rsms=rsms)
