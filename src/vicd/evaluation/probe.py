"""A linear classifier for a backbone, fitted on mining pairs."""

import logging
from collections.abc import Sequence
from itertools import batched, islice

import numpy as np
import torch
import torch.nn.functional as F
from jaxtyping import Float, Int
from torch import Tensor

from vicd.core.cache import cached
from vicd.core.errors import InputError
from vicd.core.files import digest
from vicd.core.grouping import group_by, interleaved
from vicd.core.labels import Labels, name_key
from vicd.core.model_card import Head
from vicd.core.progress import progress_bar
from vicd.core.results import UsedPair
from vicd.data.pairs import Pair, Pairs, content_hash
from vicd.engine.hardware import Hardware
from vicd.engine.patching import Engine
from vicd.models.imagenet import in_words
from vicd.models.model import Model

NO_OBJECT = "(no object)"
"""The class of baselines. Without it, their scenery would often pass for the target."""

_MOST_PER_CLASS, _FEWEST_PER_CLASS, _PHOTOS, _BASELINES = 64, 4, 4096, 256
_WEIGHT_DECAY = 0.01
_RECIPE_VERSION = "1"

log = logging.getLogger(__name__)


def with_probe(model: Model, pairs: Pairs, hardware: Hardware, only_class: str = "") -> Model:
    """The same pairs give the same probe. `only_class` names the class if there is just one."""
    if model.labels and (model.card.head is None or model.card.head.kind != "probe"):
        raise InputError(f"{model.card.name} has a classifier already, and needs no probe.")
    classes = _examples(pairs)
    names = [str(members[0].label) or "object" for members in classes]
    labels = in_words(Labels((*names, NO_OBJECT)))
    if (
        len(classes) == 1
        and only_class
        and not model.with_labels(labels).labels.candidates(only_class)
    ):
        labels = in_words(Labels((only_class, NO_OBJECT)))

    shown = [(pair, 0, index) for index, members in enumerate(classes) for pair in members]
    shown += [(pair, 1, len(classes)) for pair in interleaved(classes)[:_BASELINES]]
    contents = (f"{content_hash((p.signal, p.baseline)[side])} {index}" for p, side, index in shown)
    key = digest(_RECIPE_VERSION, model.behaviour(), hardware.precision, *contents)
    matrix = cached(f"probe-{key}", lambda: _fit(*_features(model, hardware, shown)))

    photos = [
        UsedPair(pair=p.name, photo=p.photo, split="probe") for p, side, _ in shown if not side
    ]
    log.info("The classes come from a linear probe, fitted on %d photos.", len(photos))
    return model.with_head(Head("probe", photos=tuple(photos), matrix=matrix), labels)


def _examples(pairs: Pairs) -> list[list[Pair]]:
    """For each class, some of its readable mining pairs."""
    by_class = group_by(pairs, lambda pair: name_key(str(pair.label)))
    limit = min(max(_PHOTOS // max(len(by_class), 1), _FEWEST_PER_CLASS), _MOST_PER_CLASS)
    classes = []
    # Numbers go in their own order, so that class 10 does not come before class 2.
    for key in sorted(by_class, key=lambda key: key.zfill(20) if key.isdecimal() else key):
        shuffled = sorted(by_class[key], key=lambda pair: digest(pair.stem))
        if members := list(
            islice((p for p in shuffled if p.split == "mining" and p.is_readable()), limit)
        ):
            classes.append(members)
    if not classes:
        raise InputError(f"{pairs.name} has no mining pairs to fit a probe on. Add photos.")
    return classes


def _features(
    model: Model, hardware: Hardware, shown: Sequence[tuple[Pair, int, int]]
) -> tuple[Float[Tensor, "image feature"], Int[Tensor, " image"]]:
    engine, features = Engine(model.vit.with_head(None), hardware), []
    with progress_bar("Fitting a probe", len(shown)) as bar:
        for batch in batched(shown, engine.batch_size, strict=False):
            pixels = [model.pixels(pair.images()[side]) for pair, side, _ in batch]
            features.append(engine.forward(torch.stack(pixels)).cpu())
            bar.update(len(batch))
    return torch.cat(features), torch.tensor([index for _, _, index in shown])


def _fit(features: Float[Tensor, "image feature"], classes: Int[Tensor, " image"]) -> np.ndarray:
    """Logistic regression in which every class counts alike. The last column is the bias."""
    centre = features.mean(dim=0)
    spread = (features - centre).square().mean().sqrt().clamp(min=1e-12)
    inputs, balance = (features - centre) / spread, 1 / classes.bincount()
    weight = torch.zeros(len(balance), len(centre), requires_grad=True)
    bias = torch.zeros(len(balance), requires_grad=True)
    optimiser = torch.optim.LBFGS([weight, bias], max_iter=200, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimiser.zero_grad()
        errors = F.cross_entropy(F.linear(inputs, weight, bias), classes, balance)
        (total := errors + _WEIGHT_DECAY / 2 * weight.square().sum()).backward()
        return total

    optimiser.step(loss)
    scaled = weight.detach() / spread
    return torch.column_stack([scaled, bias.detach() - scaled @ centre]).numpy()
