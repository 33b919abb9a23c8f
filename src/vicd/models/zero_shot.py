"""A classifier from a CLIP's text tower: one direction per class, the mean of its prompts."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import batched
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F

from vicd.core.cache import cached
from vicd.core.files import digest
from vicd.core.label_file import PLACEHOLDER
from vicd.core.labels import Labels
from vicd.core.model_card import Head
from vicd.core.progress import advance_to, progress_bar
from vicd.models.library import TextTower
from vicd.models.model import Model

_BATCH = 128
_TEXTS_PER_FILE = 4000
"""Embedding all of ImageNet's prompts is slow, so a stopped run keeps what it has."""


@torch.no_grad()
def with_zero_shot_head(model: Model, labels: Labels, head: Head, device: torch.device) -> Model:
    """`head` gives the prompts."""
    assert model.text is not None
    prompts = [
        [_filled(prompt, label) for prompt in own or head.templates]
        for label, own in zip(labels.descriptions, head.prompts or [()] * len(labels), strict=True)
    ]
    directions, module = text_directions(model, prompts, device), model.text.module
    scale = float(module.get_parameter("logit_scale").exp())
    offset = getattr(module, "logit_bias", None)
    bias = np.full((len(labels), 1), 0 if offset is None else float(offset), np.float32)
    matrix = np.hstack([scale * directions, bias])
    return model.with_head(replace(head, scale=scale, matrix=matrix), labels)


def text_directions(
    model: Model, groups: Sequence[Sequence[str]], device: torch.device
) -> np.ndarray:
    """For each group of texts, the direction of the mean of their unit embeddings."""
    tower = model.text
    assert tower is not None
    tokenizer = tower.load_tokenizer()
    directions, count = [], max(1, _TEXTS_PER_FILE // len(groups[0]))
    with progress_bar("Embedding texts, this once", sum(map(len, groups))) as bar:
        for start in range(0, len(groups), count):
            some, before = groups[start : start + count], bar.n
            # The same weights can come with another activation or tokenizer.
            tokens = tokenizer([own[0] for own in some[:_BATCH]])
            ids = tokens.tolist() if torch.is_tensor(tokens) else tokens["input_ids"]
            key = digest(model.card.weights, repr(tower.module), repr(ids), repr(some))
            embed = partial(_directions, tower, tokenizer, some, device, bar)
            directions.append(cached(f"text-{key}", embed))
            advance_to(bar, before + sum(map(len, some)), free=True)
    return np.vstack(directions)


def _filled(prompt: str, label: str) -> str:
    return re.sub(PLACEHOLDER, lambda _: label.replace("_", " "), prompt)


def _directions(
    tower: TextTower,
    tokenizer: Any,
    prompts: Sequence[Sequence[str]],
    device: torch.device,
    bar: Any,
) -> np.ndarray:
    # Texts of about one length share a batch, so that little of it is padding.
    texts = sorted(
        ((text, label) for label, own in enumerate(prompts) for text in own),
        key=lambda entry: (len(entry[0].split()), len(entry[0])),
    )
    tower.module.to(device)
    features = []
    for batch in batched((text for text, _ in texts), _BATCH, strict=False):
        features.append(F.normalize(tower.embed(tokenizer, list(batch)), dim=-1).cpu())
        bar.update(len(batch))
    tower.module.cpu()  # It shares the image tower's weights with the model.
    sums = torch.zeros(len(prompts), features[0].shape[1])
    sums.index_add_(0, torch.tensor([label for _, label in texts]), torch.cat(features))
    return F.normalize(sums, dim=-1).numpy()
