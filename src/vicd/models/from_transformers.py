"""transformers' `ViTForImageClassification`."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from torch import nn

from vicd.core.errors import InputError, first_few
from vicd.core.labels import Labels
from vicd.models.library import Preprocessing, does_not_fit, imagenet_labels, require_only
from vicd.models.vit import MLP, Attention, Embedding, Logits, Pixels, Readout, ViT, linear

_BLOCK_PARTS = {
    *("layernorm_before", "attention", *(f"attention.{letter}_proj" for letter in "qkvo")),
    *("layernorm_after", "mlp", "mlp.fc1", "mlp.activation_fn", "mlp.fc2"),
}


@contextmanager
def quietly() -> Iterator[None]:
    """Hide transformers' bars and load reports: what they warn of is an error here."""
    from transformers.utils import logging

    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


def reads(config: Mapping[str, Any]) -> bool:
    return config.get("model_type") == "vit"


def load(name: str) -> nn.Module:
    from transformers import ViTForImageClassification

    with quietly():
        module, report = ViTForImageClassification.from_pretrained(
            name, dtype=torch.float32, output_loading_info=True
        )
    if missing := sorted(report["missing_keys"]):
        raise InputError(
            f"{name} has no weights for {first_few(missing)}. vicd needs a trained classifier."
        )
    return module


def owns(module: nn.Module) -> bool:
    return any(kind.__module__.startswith("transformers.") for kind in type(module).__mro__)


def convert(module: Any) -> ViT:
    from transformers import ViTForImageClassification

    if not isinstance(module, ViTForImageClassification):
        raise does_not_fit(module, "it is not a ViTForImageClassification")
    if module.config.num_labels == 0:
        raise does_not_fit(module, "it has no classifier")
    sublayers: list[Attention | MLP] = []
    for block in module.vit.layers:
        require_only(module, block, _BLOCK_PARTS)
        sublayers += [_attention(block), _mlp(block)]
    source = module.vit.embeddings
    patches = source.patch_embeddings.projection
    embedding = Embedding(patches, source.cls_token, source.position_embeddings, nn.Identity())
    readout = Readout(slice(0, 1), module.vit.layernorm, module.classifier)
    return ViT(tuple(source.image_size), embedding, sublayers, readout)


def _attention(block: Any) -> Attention:
    source = block.attention
    query, key, value, out = (
        linear(layer.weight, layer.bias)
        for layer in (source.q_proj, source.k_proj, source.v_proj, source.o_proj)
    )
    key_value = linear(torch.cat([key.weight, value.weight]), torch.cat([key.bias, value.bias]))
    return Attention(block.layernorm_before, query, key_value, out, source.num_attention_heads)


def _mlp(block: Any) -> MLP:
    from transformers.activations import GELUActivation

    activation = block.mlp.activation_fn
    if type(activation) is GELUActivation:
        activation = nn.GELU()  # The same function, in the form that the engine can fuse.
    return MLP(block.layernorm_after, nn.Sequential(block.mlp.fc1, activation, block.mlp.fc2))


def logits(module: Any, pixels: Pixels) -> Logits:
    return module(pixels, return_dict=True).logits


def preprocessing(module: Any) -> Preprocessing | None:
    from transformers import AutoImageProcessor

    if not module.name_or_path:
        return None
    try:
        with quietly():
            processor = AutoImageProcessor.from_pretrained(
                module.name_or_path, trust_remote_code=False
            )
    except OSError:
        return None
    return Preprocessing(
        lambda photo: processor(photo, return_tensors="pt")["pixel_values"][0], processor.to_dict()
    )


def labels(module: Any) -> Labels | None:
    names = module.config.id2label
    own = Labels(tuple(str(names[index]) for index in sorted(names)))
    if len(own) == 1000:
        # Checkpoints spell ImageNet's names in slightly different ways, and leave out the ids.
        imagenet = imagenet_labels()
        if sum(index in imagenet.candidates(own.name(index)) for index in range(1000)) > 900:
            return Labels(own.descriptions, imagenet.ids)
    return own
