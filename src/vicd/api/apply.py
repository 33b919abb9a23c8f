"""`apply`."""

import copy
from typing import Literal

import torch
from torch import nn

from vicd.api.models import ModelSource, defended_model
from vicd.core.defence import Defence
from vicd.core.defence_file import load_defence
from vicd.core.errors import InputError
from vicd.core.files import PathLike
from vicd.engine.defended import DefendedClip
from vicd.engine.steering import Steered


@torch.no_grad()
def apply(
    model: ModelSource | None,
    defence: Defence | PathLike,
    *,
    output: Literal["logits", "embeddings"] = "logits",
) -> nn.Module:
    """A steered copy of the model, from preprocessed images to logits or embeddings.

    A CLIP also keeps its library's image and text methods. `model` itself is left as it is.

    Args:
        model: The defence's model, or None to load it by the name that the defence holds. A
            `Model` from `load_model` keeps its own labels; otherwise they are the defence's.
    """
    if output not in ("logits", "embeddings"):
        raise InputError(f'output takes "logits" or "embeddings", not {output!r}.')
    defence = load_defence(defence)
    model = defended_model(defence, model, "cpu", own_labels=True)
    vit = model.vit if output == "logits" else model.vit.with_head(None)
    arrays = torch.tensor(defence.directions), torch.tensor(defence.strengths)
    module = Steered(vit, *arrays) if model.text is None else DefendedClip(vit, model.text, *arrays)
    return copy.deepcopy(module).eval()
