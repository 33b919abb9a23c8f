"""`load_model`."""

import logging
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from PIL import Image
from torch import Tensor, nn

from vicd.core.defence import Defence
from vicd.core.errors import InputError
from vicd.core.files import PathLike
from vicd.core.label_file import Classes, LabelSource, PromptSource, read_labels, read_templates
from vicd.core.labels import Labels
from vicd.core.model_card import Head, ModelCard
from vicd.engine.hardware import Hardware
from vicd.models.imagenet import clip_labels, clip_templates, in_words
from vicd.models.loading import open_model
from vicd.models.model import Model
from vicd.models.zero_shot import with_zero_shot_head

type ModelSource = Model | PathLike | nn.Module

log = logging.getLogger(__name__)


def load_model(
    source: ModelSource,
    *,
    preprocess: Callable[[Image.Image], Tensor] | None = None,
    labels: LabelSource | None = None,
    prompts: PromptSource | None = None,
    tokenizer: Any = None,
    device: str = "auto",
) -> Model:
    """Load a ViT or CLIP, and check that the converted model gives its source's outputs.

    Args:
        source: A hub name, a local folder, or a module of transformers, timm, open_clip or
            torchvision. A module is copied.
        preprocess: From a photo to one input tensor. The default is the checkpoint's own.
        labels: The classes, as a list or a text, CSV or JSON file. The default is the
            checkpoint's own, or ImageNet's for a CLIP.
        prompts: For a CLIP, templates such as "a photo of a {}.", as a list or a file. The
            default is ImageNet's 80.
        tokenizer: For a CLIP module that does not say where its own is.
        device: Where a CLIP's prompts are embedded.
    """
    if isinstance(source, Model):
        if any(option is not None for option in (preprocess, labels, prompts, tokenizer)):
            raise InputError("preprocess, labels and prompts go with a name, a folder or a module.")
        return source
    classes = None if labels is None else read_labels(labels)
    templates = () if prompts is None else read_templates(prompts)
    model = open_model(source, preprocess, classes.labels if classes else None)
    if model.text is not None:
        if tokenizer is not None:
            model = replace(model, text=replace(model.text, load_tokenizer=lambda: tokenizer))
        if classes is None and not templates:
            log.info("Using ImageNet's 80,000 prompts. --labels or --prompts are quicker at first.")
        classes = classes or Classes(clip_labels())
        head = Head(
            "zero-shot", templates or classes.templates or clip_templates(), classes.prompts
        )
        where = Hardware.choose(device).device
        return with_zero_shot_head(model, in_words(classes.labels), head, where)
    if templates or (classes and (classes.templates or classes.prompts)):
        raise InputError(f"{model.card.name} has no text tower, so leave out the prompts.")
    if classes and not model.labels:
        raise InputError(
            f"{model.card.name} has no classifier, and its probe takes the classes of the pairs. "
            "Leave out --labels."
        )
    return model


def model_of(card: ModelCard, source: ModelSource | None, device: str) -> Model:
    """The model of a circuit or a defence, with the classes that it was made with."""
    if source is None and card.preprocessing.get("custom"):
        raise InputError(
            "This was made with a preprocess function of your own. Use it from Python, with "
            "vicd.load_model(module, preprocess=...) as the model."
        )
    model = (
        source if isinstance(source, Model) else open_model(card.name if source is None else source)
    )
    card.require_same(model.card, "Give its own model with --model.")
    labels = Labels(card.labels, card.label_ids)

    if card.head is None:
        keeps_own = model is source or model.card.labels == card.labels
        return model if keeps_own else model.with_labels(labels)
    if card.head.matrix is not None:
        return model.with_head(card.head, labels)
    if card.has_head_of(model.card):
        return model
    if model.text is None:
        raise InputError(
            f"This circuit's {card.head.kind} head is in the safetensors file beside it, which is "
            "missing or has changed. Put that file back."
        )
    return with_zero_shot_head(model, labels, card.head, Hardware.choose(device).device)


def defended_model(
    defence: Defence, source: ModelSource | None, device: str, own_labels: bool = False
) -> Model:
    """With `own_labels`, a `Model` that has classes keeps them."""
    if not (own_labels and isinstance(source, Model) and source.labels):
        source = model_of(defence.model, source, device)
    require_fit(defence, source)
    return source


def require_fit(defence: Defence, model: Model) -> None:
    defence.model.require_same(model.card, "Give its own model with --model.")
    if model.vit.input_shape != defence.input_shape:
        raise InputError(
            f"This defence is for images of shape {defence.input_shape}, and the model takes "
            f"{model.vit.input_shape}. Its directions belong to the patches of that resolution."
        )
