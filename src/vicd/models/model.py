"""A converted model, ready to read photos."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from vicd.core.errors import InputError
from vicd.core.files import digest
from vicd.core.labels import Labels
from vicd.core.model_card import Head, ModelCard
from vicd.models.imagenet import with_aliases
from vicd.models.library import Preprocessing, TextTower
from vicd.models.vit import ViT, linear


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    vit: ViT
    labels: Labels
    """Empty for a backbone, until it has a probe."""
    preprocessing: Preprocessing | None
    card: ModelCard
    text: TextTower | None = None

    def with_labels(self, labels: Labels) -> Self:
        labels = with_aliases(labels)
        card = replace(self.card, labels=labels.descriptions, label_ids=labels.ids)
        return replace(self, labels=labels, card=card)

    def with_head(self, head: Head, labels: Labels) -> Self:
        matrix = torch.tensor(head.matrix)
        vit = self.vit.with_head(linear(matrix[:, :-1].contiguous(), matrix[:, -1].contiguous()))
        return replace(self, vit=vit, card=replace(self.card, head=head)).with_labels(labels)

    def with_classes(self) -> Self:
        if not self.labels:
            raise InputError(
                f"{self.card.name} has no classifier. In Python, `vicd.fit_probe` gives it one."
            )
        return self

    def visible(self, size: tuple[int, int]) -> tuple[int, int, int, int]:
        """The left, top, right and bottom of what the preprocessing keeps of a photo."""
        ramp = Image.linear_gradient("L")
        black, white = (self.pixels(Image.new("RGB", size, shade)) for shade in ("black", "white"))
        limits = []
        for image, length in zip((ramp.rotate(90), ramp), size, strict=True):
            places = (self.pixels(image.resize(size).convert("RGB")) - black) / (white - black)
            places = places[places.isfinite()].clamp(0, 1) * length  # Padding shows no place.
            limits.append((math.ceil(places.min()), math.floor(places.max())))
        (left, right), (top, bottom) = limits
        return left, top, max(right, left + 1), max(bottom, top + 1)

    def pixels(self, image: Image.Image | Tensor) -> Tensor:
        """The model's input for one image. A tensor is taken as already preprocessed."""
        if isinstance(image, Tensor):
            pixels = image
        elif self.preprocessing is None:
            raise InputError(
                f"{self.card.name} does not say how to preprocess photos. Save its image "
                "processor in its folder, or call load_model(module, preprocess=...)."
            )
        else:
            pixels = self.preprocessing.apply(image)
        if tuple(pixels.shape) != self.vit.input_shape:
            raise InputError(
                f"{self.card.name} takes images of shape {self.vit.input_shape}, but got "
                f"{tuple(pixels.shape)}. Check the preprocessing."
            )
        return pixels.float()

    def behaviour(self) -> str:
        """A hash that changes with the weights, and with the preprocessing even if it is code."""
        if self.preprocessing is None:
            return self.card.weights
        noise = np.random.default_rng(0).integers(0, 256, (300, 400, 3), dtype=np.uint8)
        return digest(self.card.weights, self.pixels(Image.fromarray(noise)).numpy().tobytes())

    def __repr__(self) -> str:
        graph = self.card.graph
        return (
            f"<Model {self.card.name}: {graph.layers} layers, {graph.heads} heads, "
            f"{graph.total_edges} edges, {len(self.labels) or 'no'} classes>"
        )
