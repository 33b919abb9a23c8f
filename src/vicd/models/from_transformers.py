"""transformers' ViT, DeiT, BEiT, DINOv2, DINOv3, CLIP and SigLIP, with or without a head."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch.nn.functional as F
from torch import Tensor, nn

from vicd.core.errors import InputError
from vicd.core.labels import Labels
from vicd.models import parts
from vicd.models.checkpoints import TRANSFORMERS_FAMILIES, guarded, has_file
from vicd.models.layers import Mean, UnitLength
from vicd.models.library import Preprocessing, TextTower
from vicd.models.parts import Call, part
from vicd.models.refusals import require_known, unknown_design
from vicd.models.vit import ALL_TOKENS, CLASS_TOKEN, MLP, Attention, Embedding, Pixels, Readout, ViT

PACKAGE = "transformers"

_BLOCKS = (
    *("ViTLayer", "DeiTLayer", "BeitLayer", "CLIPEncoderLayer", "SiglipEncoderLayer"),
    *("Dinov2Layer", "Dinov2WithRegistersLayer", "DINOv3ViTLayer"),
)
# The families name the same parts differently.
_FIRST_NORM = ("layernorm_before", "norm1", "layer_norm1")
_SECOND_NORM = ("layernorm_after", "norm2", "layer_norm2")
_ATTENTION, _OUT = ("attention", "self_attn"), ("o_proj", "out_proj")
_EXPAND, _CONTRACT = ("gate_proj", "up_proj", "fc1"), ("down_proj", "fc2")
_ACTIVATION = ("activation_fn", "act_fn")
_BLOCK_PARTS = {
    *(*_FIRST_NORM, *_SECOND_NORM, *_ATTENTION, "mlp"),
    *(f"{kind}.{name}" for kind in _ATTENTION for name in ("q_proj", "k_proj", "v_proj", *_OUT)),
    *(f"mlp.{name}" for name in (*_EXPAND, *_ACTIVATION, *_CONTRACT)),
    *("layer_scale1", "layer_scale2", "drop_path", "relative_position_bias"),
}
_PATCHES = slice(1, None)


def _tower(module: Any) -> Any:
    return module if hasattr(module, "embeddings") else part(module, "vision_model", "base_model")


def _blocks(module: Any) -> Any:
    return part(_tower(module), "layers", "encoder.layer", "encoder.layers", "model.layer")


def _patches(module: Any) -> nn.Conv2d:
    return next(m for m in _tower(module).embeddings.modules() if isinstance(m, nn.Conv2d))


def _family(module: Any) -> str:
    return module.config.model_type.removesuffix("_vision_model")


def check(module: Any) -> None:
    names = {kind.__name__ for kind in type(module).__mro__}
    if not any(names.intersection(family) for family in TRANSFORMERS_FAMILIES.values()):
        raise unknown_design(module, "it is not a classifier or backbone that vicd knows")
    for block in _blocks(module):
        require_known(module, block, _BLOCKS, _BLOCK_PARTS)


def input_shape(module: Any) -> Sequence[int]:
    size = np.broadcast_to(_tower(module).config.image_size, 2).tolist()
    return _patches(module).in_channels, *size


def convert(module: Any, blank: Pixels) -> ViT:
    blocks, norm = _blocks(module), part(_tower(module), "pre_layrnorm")
    watched = [norm or blocks[0], *(part(block, *_ATTENTION) for block in blocks)]
    first, *calls = parts.calls(lambda: output(module, blank), watched)
    sublayers: list[Attention | MLP] = []
    for block, call in zip(blocks, calls, strict=True):
        sublayers += [_attention(block, call), _mlp(block)]
    embedding = Embedding(_patches(module), first.stream, norm or nn.Identity())
    return ViT(blank.shape[2:], embedding, sublayers, _readout(module))


def _attention(block: Any, call: Call) -> Attention:
    source = part(block, *_ATTENTION)
    return parts.attention(
        part(block, *_FIRST_NORM),
        parts.stacked(source.q_proj, source.k_proj, source.v_proj),
        part(source, *_OUT),
        part(source, "num_attention_heads", "num_heads"),
        part(block, "layer_scale1.lambda1", "lambda_1"),
        parts.scoring(
            call.stream.shape[1],
            cos_sin=call.options.get("position_embeddings"),
            bias=call.options.get("attention_mask"),  # This is how BEiT hands its bias on.
        ),
    )


def _mlp(block: Any) -> MLP:
    return parts.mlp(
        part(block, *_SECOND_NORM),
        parts.stacked(*filter(None, (part(block.mlp, name) for name in _EXPAND))),
        part(block.mlp, *_ACTIVATION),
        part(block.mlp, *_CONTRACT),
        part(block, "layer_scale2.lambda1", "lambda_2"),
    )


def _readout(module: Any) -> Readout:
    tower, family, head = _tower(module), _family(module), part(module, "classifier")
    norm = part(tower, "layernorm", "norm", "post_layernorm")
    if hasattr(module, "distillation_classifier"):
        return parts.distilled(norm, module.cls_classifier, module.distillation_classifier)
    if family.startswith("dinov2") and head:
        patches = slice(1 + getattr(module.config, "num_register_tokens", 0), None)
        return Readout(ALL_TOKENS, [norm, Mean(CLASS_TOKEN, patches)], head)
    if family == "clip" and head:
        return Readout(_PATCHES, [Mean()], head)

    if family == "beit" and module.config.use_mean_pooling:
        tokens, pool = _PATCHES, [Mean(), head and tower.pooler.layernorm]
    elif family == "siglip":
        tokens, pool = ALL_TOKENS, [norm, (not head and part(tower, "head")) or Mean()]
    else:
        tokens, pool = CLASS_TOKEN, [norm, Mean(), part(module, "visual_projection")]
    pool += [UnitLength()] if hasattr(module, "text_model") else []
    return Readout(tokens, list(filter(None, pool)), head)


def output(module: Any, pixels: Pixels) -> Tensor:
    family, options = _family(module), {"return_dict": True}
    if family in ("vit", "deit", "clip", "siglip"):  # The others adapt to any size unasked.
        options["interpolate_pos_encoding"] = pixels.shape[1:] != input_shape(module)
    if hasattr(module, "text_model"):
        features = module.get_image_features(pixels, **options).pooler_output
        return F.normalize(features, dim=-1)
    result = module(pixels, **options)
    pooled = ["pooler_output"] if family in ("clip", "siglip") else []
    for key in ("logits", "image_embeds", *pooled):
        if key in result:
            return result[key]
    tokens = _PATCHES if getattr(module.config, "use_mean_pooling", False) else CLASS_TOKEN
    return result.last_hidden_state[:, ALL_TOKENS if family == "siglip" else tokens].mean(dim=1)


def preprocessing(module: Any) -> Preprocessing | None:
    from transformers import AutoImageProcessor

    name = module.name_or_path
    files = ("preprocessor_config.json", "processor_config.json")
    if not name or not any(has_file(name, file) for file in files):
        return None
    with guarded(f"the image processor of {name}"):
        processor = AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
    return Preprocessing(
        lambda photo: processor(photo, return_tensors="pt")["pixel_values"][0], processor.to_dict()
    )


def labels(module: Any) -> Labels:
    names = module.config.id2label
    return Labels(tuple(str(names[index]) for index in sorted(names)))


def text_tower(module: Any, checkpoint: str | None) -> TextTower | None:
    if not hasattr(module, "text_model"):
        return None
    return TextTower(
        module,
        partial(_tokenizer, module.name_or_path),
        partial(_embed, module),
        lambda tower: parts.with_part(module, "vision_model", _AsVisionModel(tower)),
        layers_outside_tower=1 + hasattr(module, "visual_projection"),
    )


class _AsVisionModel(nn.Module):
    def __init__(self, tower: nn.Module) -> None:
        super().__init__()
        self.tower = tower

    def forward(self, pixel_values: Pixels, **options: Any) -> Any:
        from transformers.modeling_outputs import BaseModelOutputWithPooling

        return BaseModelOutputWithPooling(pooler_output=self.tower(pixel_values))


def _tokenizer(name: str) -> Any:
    from transformers import AutoTokenizer

    if name:
        with guarded(f"the tokenizer of {name}"):
            tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        # Without its files, transformers makes up a tokenizer that knows no word.
        if len(tokenizer) > len(tokenizer.all_special_ids):
            return tokenizer
    raise InputError(
        f"{name or 'This model'} has no tokenizer. Save it in the model's folder, or call "
        "load_model(module, tokenizer=...)."
    )


def _embed(module: Any, tokenizer: Any, texts: Sequence[str]) -> Tensor:
    tokens = tokenizer(
        list(texts),
        # SigLIP reads the last position, and was trained at full length.
        padding="max_length" if _family(module) == "siglip" else "longest",
        max_length=module.config.text_config.max_position_embeddings,
        truncation=True,
        return_tensors="pt",
    ).to(module.device)
    mask = tokens.get("attention_mask")
    return module.get_text_features(tokens["input_ids"], mask, return_dict=True).pooler_output
