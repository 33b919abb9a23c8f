"""A classifier from a CLIP's text tower: one direction per class, the mean of its prompts."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F

from vicd.core.cache import cached
from vicd.core.files import digest
from vicd.core.label_file import PLACEHOLDER
from vicd.core.labels import Labels
from vicd.core.model_card import Head
from vicd.core.progress import progress_bar
from vicd.models.library import TextTower
from vicd.models.model import Model

_BATCH = 256


@torch.no_grad()
def with_zero_shot_head(
    model: Model, tower: TextTower, labels: Labels, head: Head, tokenizer: Any, device: torch.device
) -> Model:
    """`head` gives the prompts."""
    tokenizer, module = tower.load_tokenizer() if tokenizer is None else tokenizer, tower.module
    prompts = [
        [_filled(prompt, label) for prompt in own or head.templates]
        for label, own in zip(labels.descriptions, head.prompts or [()] * len(labels), strict=True)
    ]
    # The same weights can come with another activation or tokenizer.
    tokens = tokenizer([own[0] for own in prompts])
    ids = tokens.tolist() if torch.is_tensor(tokens) else tokens["input_ids"]
    key = digest(model.card.weights, repr(module), repr(ids), repr(prompts))
    directions = cached(f"text-{key}", lambda: _directions(tower, tokenizer, prompts, device))

    scale = float(module.get_parameter("logit_scale").exp())
    offset = getattr(module, "logit_bias", None)
    bias = np.full((len(labels), 1), 0 if offset is None else float(offset), np.float32)
    matrix = np.hstack([scale * directions, bias])
    return model.with_head(replace(head, scale=scale, matrix=matrix), labels)


def _filled(prompt: str, label: str) -> str:
    return re.sub(PLACEHOLDER, lambda _: label.replace("_", " "), prompt)


def _directions(
    tower: TextTower, tokenizer: Any, prompts: Sequence[Sequence[str]], device: torch.device
) -> np.ndarray:
    # Texts of about one length share a batch, so that little of it is padding.
    texts = sorted(
        ((text, label) for label, own in enumerate(prompts) for text in own),
        key=lambda entry: (len(entry[0].split()), len(entry[0])),
    )
    tower.module.to(device)
    sums = None
    with progress_bar("Embedding prompts, once for these labels", len(texts)) as bar:
        for start in range(0, len(texts), _BATCH):
            batch, owners = zip(*texts[start : start + _BATCH], strict=True)
            features = F.normalize(tower.embed(tokenizer, batch), dim=-1).cpu()
            sums = features.new_zeros(len(prompts), features.shape[1]) if sums is None else sums
            sums.index_add_(0, torch.tensor(owners), features)
            bar.update(len(batch))
    tower.module.cpu()  # It shares the image tower's weights with the model.
    assert sums is not None
    return F.normalize(sums, dim=-1).numpy()
