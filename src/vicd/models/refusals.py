"""Why a model does not fit the graph."""

import re
from collections.abc import Collection

from torch import nn

from vicd.core.errors import InputError

_ACROSS_HEADS = {"attn.norm", "attn.ln_inner", "ln_attn"}
_BY_CLASS_NAME = {
    "NaFlex|Siglip2": "its inputs vary in length (NaFlex)",
    "Swin|Window": "its attention is windowed",
    "ResPost|PostNorm": "its blocks are post-norm",
    "Parallel": "its blocks are parallel",
}


def does_not_fit(module: nn.Module, reason: str) -> InputError:
    return InputError(
        f"vicd cannot use this {type(module).__name__}: {reason}. It takes ViT, DeiT, CLIP, "
        "SigLIP, DINOv2, DINOv3, BEiT and EVA from transformers, timm, open_clip or torchvision."
    )


def unknown_design(module: nn.Module, otherwise: str) -> InputError:
    names = " ".join({type(part).__name__ for part in module.modules()})
    for pattern, reason in _BY_CLASS_NAME.items():
        if re.search(pattern, names):
            return does_not_fit(module, reason)
    if sum(isinstance(part, nn.Conv2d) for part in module.modules()) > 1:
        return does_not_fit(module, "it is convolutional")
    return does_not_fit(module, otherwise)


def require_known(
    module: nn.Module, block: nn.Module, classes: Collection[str], parts: Collection[str]
) -> None:
    """Refuse a block with anything that the converter would silently leave out."""
    if (kind := type(block).__name__) not in classes:
        raise unknown_design(module, f"its blocks are {kind}s")
    for name, part in block.named_modules():
        if not name or name in parts or isinstance(part, nn.Identity | nn.Dropout):
            continue
        if name in _ACROSS_HEADS:
            raise does_not_fit(
                module, f"a norm across heads ({name}) comes before attention joins the stream"
            )
        raise does_not_fit(module, f"its blocks have a {name} ({type(part).__name__})")
