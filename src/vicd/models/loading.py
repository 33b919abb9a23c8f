"""From a hub name, a folder or a live module to a `Model` that is checked against its source."""

import copy
import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import torch
from PIL import Image
from torch import Tensor, nn

from vicd.core.errors import InputError, first_line
from vicd.core.files import PathLike, digest
from vicd.core.labels import Labels
from vicd.core.model_card import ModelCard
from vicd.models import from_open_clip, from_timm, from_torchvision, from_transformers
from vicd.models.checkpoints import read_checkpoint
from vicd.models.library import Library, Preprocessing
from vicd.models.model import Model
from vicd.models.refusals import does_not_fit
from vicd.models.vit import MLP, ViT

LIBRARIES: tuple[Library, ...] = (from_timm, from_transformers, from_open_clip, from_torchvision)


@torch.no_grad()
def open_model(
    source: PathLike | nn.Module,
    preprocess: Callable[[Image.Image], Tensor] | None = None,
    labels: Labels | None = None,
) -> Model:
    """A model without a classifier of its own has no labels yet, and ignores those given."""
    if isinstance(source, nn.Module):
        checkpoint, name, module = None, _name_of(source), copy.deepcopy(source)
    else:
        name = str(source).removeprefix("hf-hub:").removeprefix("local-dir:")
        checkpoint = name = str(Path(name).resolve()) if Path(name).is_dir() else name
        module = read_checkpoint(name)
    library = library_of(module)
    library.check(module)
    module = module.to("cpu", torch.float32).eval().requires_grad_(False)

    if preprocess is None:
        preprocessing = library.preprocessing(module)
    else:
        preprocessing = Preprocessing(preprocess, {"custom": True})
    vit, outputs = _converted(library, module, _input_shape(library, module, preprocessing))
    description = json.loads(json.dumps(preprocessing.description if preprocessing else {}))
    card = ModelCard(name, _fingerprint(module, vit), vit.graph, (), description, width=vit.width)
    model = Model(vit, Labels(()), preprocessing, card)
    if isinstance(vit.readout.head, nn.Identity):
        return replace(model, text=library.text_tower(module, checkpoint))

    if outputs < 2:
        raise does_not_fit(module, "it has one logit, and a top class takes at least two")
    labels = labels or library.labels(module) or Labels(tuple(map(str, range(outputs))))
    if len(labels) != outputs:
        raise InputError(
            f"{name} has {outputs} logits but {len(labels)} labels. Give one for each."
        )
    return model.with_labels(labels)


def library_of(module: nn.Module) -> Library:
    packages = [kind.__module__.partition(".")[0] for kind in type(module).__mro__]
    for library in LIBRARIES:
        if library.PACKAGE in packages:
            return library
    raise does_not_fit(module, "it comes from another library")


def _name_of(module: nn.Module) -> str:
    """Where it came from, if it knows. The fingerprint tells whether it has changed since."""
    hub_name = getattr(module, "pretrained_cfg", {}).get("hf_hub_id")
    return getattr(module, "name_or_path", None) or hub_name or type(module).__name__


def _input_shape(
    library: Library, module: nn.Module, preprocessing: Preprocessing | None
) -> Sequence[int]:
    """The preprocessing decides the size: DINOv2 is built for 518 pixels and run at 224."""
    channels, height, width = library.input_shape(module)
    if preprocessing is None:
        return channels, height, width
    pixels = preprocessing.apply(Image.new("RGB", (width, height)))
    if not isinstance(pixels, Tensor) or pixels.ndim != 3:
        raise InputError("preprocess must turn a photo into one [channel, height, width] tensor.")
    return channels, *pixels.shape[1:]


def _converted(library: Library, module: nn.Module, shape: Sequence[int]) -> tuple[ViT, int]:
    """Refuses a conversion that changes the outputs. Also returns their number."""
    pixels = torch.randn(2, *shape, generator=torch.Generator().manual_seed(0))
    try:
        expected = library.output(module, pixels)
    except (AssertionError, RuntimeError, ValueError) as error:
        raise InputError(
            f"This {type(module).__name__} fails on images of shape {tuple(shape)} "
            f"({first_line(error)}). Check the preprocessing."
        ) from error
    if not isinstance(expected, Tensor) or not expected.isfinite().all():
        raise does_not_fit(module, "its output is not one finite tensor")
    vit = library.convert(module, torch.zeros(1, *shape)).eval().requires_grad_(False)
    actual, tolerance = vit(pixels), 1e-4 * max(1.0, expected.abs().max().item())
    if expected.shape != actual.shape or not torch.allclose(actual, expected, 0, tolerance):
        raise does_not_fit(module, "vicd's copy of it gives other logits than it does itself")
    return vit, expected.shape[1]


def _fingerprint(module: nn.Module, vit: ViT) -> str:
    """By value, because libraries rename and reorder parameters between versions."""

    def hashed(tensor: Tensor) -> str:
        return digest(tensor.detach().reshape(-1).numpy().data)

    # Values alone would not tell two orders of the same blocks apart.
    mlps = (mlp for mlp in vit.sublayers if isinstance(mlp, MLP))
    order = (hashed(mlp.get_parameter("layers.0.weight")) for mlp in mlps)
    return digest(*sorted(map(hashed, module.parameters())), *order)
