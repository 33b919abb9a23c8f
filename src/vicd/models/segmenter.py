"""Finds a photo's main object with DINOv2, from that photo alone."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from jaxtyping import Float
from PIL import Image
from torch import Tensor

from vicd.core.errors import InputError
from vicd.models.checkpoints import guarded

_MODEL = "facebook/dinov2-small"
_SIDE, _GRID = 224, 16
_MEAN, _STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_TEMPERATURE, _SPREADING_STEPS, _CLUSTERING_STEPS = 0.05, 4, 10


class DinoSegmenter:
    """Class-token attention marks a few telling patches; alike patches then share that mark."""

    def __init__(self, device: torch.device, dtype: torch.dtype) -> None:
        self._device, self._dtype = device, dtype
        self.recipe = f"{_MODEL} {dtype}"

    @cached_property
    def _dino(self) -> Any:
        from transformers import Dinov2Model

        try:
            with guarded(f"the segmenter {_MODEL}"):
                dino = Dinov2Model.from_pretrained(
                    _MODEL, dtype=self._dtype, attn_implementation="eager"
                )
        except InputError as error:
            remedy = "Check the connection, or bring your own masks with --masks."
            raise InputError(f"{error} {remedy}") from error
        return dino.to(self._device)

    @torch.no_grad()
    def __call__(self, photos: Sequence[Image.Image]) -> list[np.ndarray]:
        """One boolean mask per photo, True on the object."""
        squares = [photo.resize((_SIDE, _SIDE), Image.Resampling.BICUBIC) for photo in photos]
        pixels = torch.from_numpy((np.array(squares) / 255 - _MEAN) / _STD).permute(0, 3, 1, 2)
        result = self._dino(pixels.to(self._device, self._dtype), output_attentions=True)
        attention = result.attentions[-1][:, :, 0, 1:].float().mean(dim=1)
        salience = _spread(attention.add(1e-5).log(), result.last_hidden_state[:, 1:].float())
        grids = (salience - _two_means_boundary(salience)).view(-1, _GRID, _GRID).cpu().numpy()
        return [
            cv2.resize(grid, photo.size, interpolation=cv2.INTER_CUBIC) > 0
            for grid, photo in zip(grids, photos, strict=True)
        ]


def _spread(
    salience: Float[Tensor, "photo patch"], features: Float[Tensor, "photo patch width"]
) -> Float[Tensor, "photo patch"]:
    features = F.normalize(features, dim=-1)
    neighbours = (features @ features.mT / _TEMPERATURE).softmax(dim=-1)
    for _ in range(_SPREADING_STEPS):
        salience = (neighbours @ salience[..., None])[..., 0]
    return salience


def _two_means_boundary(salience: Float[Tensor, "photo patch"]) -> Float[Tensor, "photo 1"]:
    boundary = salience.mean(dim=1, keepdim=True)
    for _ in range(_CLUSTERING_STEPS):
        above = salience > boundary
        high = salience.where(above, torch.nan).nanmean(dim=1, keepdim=True)
        low = salience.where(~above, torch.nan).nanmean(dim=1, keepdim=True)
        boundary = (high + low) / 2
    return boundary
