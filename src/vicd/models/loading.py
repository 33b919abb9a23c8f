"""From a hub name, a folder or a live module to a checked `Model`."""

import copy
import json
from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from PIL import Image
from torch import Tensor, nn

from vicd.core.circuit import ModelCard
from vicd.core.errors import InputError, first_line
from vicd.core.files import PathLike, digest
from vicd.core.labels import Labels
from vicd.models import from_timm, from_transformers
from vicd.models.library import Library, Preprocessing, does_not_fit
from vicd.models.model import Model
from vicd.models.vit import MLP, ViT

LIBRARIES: tuple[Library, ...] = (from_timm, from_transformers)


def load_model(
    source: Model | PathLike | nn.Module,
    *,
    preprocess: Callable[[Image.Image], Tensor] | None = None,
    labels: Sequence[str] | None = None,
) -> Model:
    """Load a ViT classifier, and check that the converted model gives its source's logits.

    Args:
        source: A hub name, a local folder, or a transformers or timm module. A module is copied.
        preprocess: From a photo to one input tensor. The default is the checkpoint's own.
        labels: One name per logit. The default is the checkpoint's own.
    """
    if isinstance(source, Model):
        if preprocess is not None or labels is not None:
            raise InputError("preprocess and labels go with a name, a folder or a module.")
        return source
    if isinstance(source, nn.Module):
        name, module = _name_of(source), copy.deepcopy(source)
    else:
        name = str(Path(source).resolve()) if Path(source).is_dir() else str(source)
        module = _read_checkpoint(name)
    library = next((library for library in LIBRARIES if library.owns(module)), None)
    if library is None:
        raise does_not_fit(module, "it comes from another library")

    module = module.to("cpu", torch.float32).eval().requires_grad_(False)
    vit = library.convert(module).eval().requires_grad_(False)
    classes = _check_against_source(vit, library, module)

    names = library.labels(module) if labels is None else Labels(tuple(map(str, labels)))
    if names is None:
        names = Labels(tuple(map(str, range(classes))))
    if len(names) != classes:
        raise InputError(f"{name} has {classes} logits but {len(names)} labels. Give one for each.")
    if preprocess is None:
        preprocessing = library.preprocessing(module)
    else:
        preprocessing = Preprocessing(preprocess, {"custom": True})
    description = json.loads(json.dumps(preprocessing.description if preprocessing else {}))
    card = ModelCard(name, _fingerprint(module, vit), vit.graph, names.descriptions, description)
    return Model(vit, names, preprocessing, card)


def _name_of(module: nn.Module) -> str:
    """Where it came from, if it knows. The fingerprint tells whether it has changed since."""
    hub_name = getattr(module, "pretrained_cfg", {}).get("hf_hub_id")
    return getattr(module, "name_or_path", None) or hub_name or type(module).__name__


def _read_checkpoint(name: str) -> nn.Module:
    config = _read_config(name)
    library = next((library for library in LIBRARIES if library.reads(config)), None)
    if library is None:
        raise InputError(
            f"{name} is a {config.get('model_type', 'unknown')!r} model. "
            "--model takes a plain ViT classifier from transformers or timm."
        )
    try:
        return library.load(name)
    except InputError:
        raise
    except Exception as error:  # Each library and file format has error types of its own.
        reason = " ".join(str(error).split())[:300]
        raise InputError(f"Cannot load the weights of {name}: {reason}") from error


def _read_config(name: str) -> dict[str, object]:
    from huggingface_hub import hf_hub_download

    path = Path(name) / "config.json"
    if not Path(name).is_dir():
        try:
            path = Path(hf_hub_download(name, "config.json"))
        except Exception as error:
            raise InputError(
                f"The model {name!r} is not a folder, and cannot be fetched from the Hugging Face "
                "hub. Check the name and the connection. --model takes a folder, or a name such "
                "as google/vit-base-patch16-224."
            ) from error
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise InputError(
            f"Cannot read the config.json of {name} ({first_line(error)}). --model takes a folder "
            "that transformers' save_pretrained or timm's save_for_hf wrote."
        ) from error


@torch.no_grad()
def _check_against_source(vit: ViT, library: Library, module: nn.Module) -> int:
    """Refuse a conversion that changes the logits. Returns their number."""
    pixels = torch.randn(2, *vit.input_shape, generator=torch.Generator().manual_seed(0))
    expected, actual = library.logits(module, pixels), vit(pixels)
    if not expected.isfinite().all():
        raise does_not_fit(module, "its logits are not finite")
    if expected.shape != actual.shape or not torch.allclose(
        actual, expected, rtol=0, atol=1e-4 * max(1.0, expected.abs().max().item())
    ):
        raise does_not_fit(module, "vicd's copy of it gives other logits than it does itself")
    if expected.shape[1] < 2:
        raise does_not_fit(module, "it has one logit, and a top class takes at least two")
    return expected.shape[1]


def _fingerprint(module: nn.Module, vit: ViT) -> str:
    """By value, because libraries rename and reorder parameters between versions."""

    def hashed(tensor: Tensor) -> str:
        return digest(tensor.detach().contiguous().numpy().data)

    # Values alone would not tell two orders of the same blocks apart.
    mlps = (mlp for mlp in vit.sublayers if isinstance(mlp, MLP))
    order = (hashed(mlp.get_parameter("layers.0.weight")) for mlp in mlps)
    return digest(*sorted(map(hashed, module.parameters())), *order)
