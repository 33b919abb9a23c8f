"""timm's `VisionTransformer`, `Eva` and `Beit`, which cover all of its families that fit."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from vicd.core.labels import Labels
from vicd.models import parts
from vicd.models.imagenet import wordnet_labels
from vicd.models.layers import Mean
from vicd.models.library import Preprocessing
from vicd.models.parts import Call, part
from vicd.models.refusals import does_not_fit, require_known, unknown_design
from vicd.models.vit import CLASS_TOKEN, MLP, Attention, Embedding, Pixels, Readout, ViT, linear

PACKAGE = "timm"

_BLOCK_PARTS = {
    *("norm1", "attn", "ls1", "drop_path1", "norm2", "mlp", "ls2", "drop_path2"),
    *(f"attn.{name}" for name in ("qkv", "q_proj", "k_proj", "v_proj", "q_norm", "k_norm", "proj")),
    *(f"mlp.{name}" for name in ("fc1", "fc1_g", "fc1_x", "act", "norm", "fc2")),
}


def check(module: Any) -> None:
    from timm.models import Beit, Eva, VisionTransformer

    if not isinstance(module, VisionTransformer | Eva | Beit):
        raise unknown_design(module, "it is of no family that vicd knows")
    if not isinstance(part(module, "patch_embed.proj"), nn.Conv2d) or hasattr(
        module.patch_embed, "backbone"
    ):
        raise does_not_fit(module, "its patches come from a convolutional network")
    for block in module.blocks:
        require_known(module, block, ("Block", "EvaBlock"), _BLOCK_PARTS)
        if getattr(block.attn, "num_kv_groups", 1) > 1:
            raise does_not_fit(module, "its heads share their keys and values")
    if module.global_pool not in ("token", "avg", "map"):
        raise does_not_fit(module, f"it pools by {module.global_pool!r}")


def input_shape(module: Any) -> Sequence[int]:
    return module.patch_embed.proj.in_channels, *module.patch_embed.img_size


def convert(module: Any, blank: Pixels) -> ViT:
    norm = part(module, "norm_pre")
    watched = [norm or module.blocks[0], *(block.attn for block in module.blocks)]
    first, *calls = parts.calls(lambda: module(blank), watched)
    sublayers: list[Attention | MLP] = []
    for block, call in zip(module.blocks, calls, strict=True):
        sublayers += [_attention(block, call), _mlp(block)]
    embedding = Embedding(module.patch_embed.proj, first.stream, norm or nn.Identity())
    return ViT(blank.shape[2:], embedding, sublayers, _readout(module))


def _attention(block: Any, call: Call) -> Attention:
    source = block.attn
    if source.qkv is None:
        qkv = parts.stacked(source.q_proj, source.k_proj, source.v_proj)
    elif part(source, "q_bias") is not None:
        qkv = linear(source.qkv.weight, torch.cat([source.q_bias, source.k_bias, source.v_bias]))
    else:
        qkv = source.qkv
    bias, rope = call.options.get("shared_rel_pos_bias"), call.options.get("rope")
    if part(source, "relative_position_bias_table") is not None:
        bias = source._get_rel_pos_bias() + (0 if bias is None else bias)
    scoring = parts.scoring(
        call.stream.shape[1],
        norms=[part(source, "q_norm"), part(source, "k_norm")],
        cos_sin=None if rope is None else rope.chunk(2, dim=-1)[::-1],
        interleaved=not part(source, "rotate_half"),
        bias=None if bias is None else bias.reshape(1, *bias.shape[-3:]),
    )
    scale = part(block, "ls1.gamma", "gamma_1")
    return parts.attention(block.norm1, qkv, source.proj, source.num_heads, scale, scoring)


def _mlp(block: Any) -> MLP:
    source = block.mlp
    expand = part(source, "fc1") or parts.stacked(source.fc1_g, source.fc1_x)
    if part(source, "gate_last"):
        expand, half = parts.stacked(expand), source.fc2.in_features
        expand = linear(expand.weight.roll(half, 0), expand.bias.roll(half, 0))
    scale = part(block, "ls2.gamma", "gamma_2")
    return parts.mlp(block.norm2, expand, source.act, source.fc2, scale, part(source, "norm"))


def _readout(module: Any) -> Readout:
    from timm.models import Eva

    if hasattr(module, "head_dist"):
        return parts.distilled(module.norm, module.head, module.head_dist)
    attends = part(module, "attn_pool")
    reads_all = part(module, "pool_include_prefix") or (attends and isinstance(module, Eva))
    tokens = slice(0 if reads_all else module.num_prefix_tokens, None)
    if module.global_pool == "token" and not attends:
        tokens = CLASS_TOKEN
    pool = [module.norm, attends or Mean(), module.fc_norm]
    if _head_is_a_projection(module):
        return Readout(tokens, [*pool, module.head], None)
    return Readout(tokens, pool, module.head)


def _head_is_a_projection(module: Any) -> bool:
    """timm keeps a CLIP's projection where a classifier would be. Its outputs name nothing."""
    from timm.models import get_arch_pretrained_cfgs

    architecture = getattr(module, "pretrained_cfg", {}).get("architecture")
    if not architecture or labels(module) is not None:
        return False
    published = get_arch_pretrained_cfgs(architecture).values()
    contrastive = "clip" in architecture or "_pe_" in architecture
    return contrastive and any(config.num_classes == module.num_classes for config in published)


def output(module: Any, pixels: Pixels) -> Tensor:
    return module(pixels)


def preprocessing(module: Any) -> Preprocessing | None:
    from timm.data import create_transform, resolve_model_data_config

    if not getattr(module, "pretrained_cfg", None):
        return None
    config = resolve_model_data_config(module)
    config["input_size"] = (config["input_size"][0], *module.patch_embed.img_size)
    return Preprocessing(create_transform(**config), config)


def labels(module: Any) -> Labels | None:
    from timm.data import infer_imagenet_subset

    config = getattr(module, "pretrained_cfg", None)
    if not config:
        return None
    if names := config.get("label_names"):
        if isinstance(names, Mapping):
            names = [names[key] for key in sorted(names, key=int)]
        if descriptions := config.get("label_descriptions"):
            return Labels(tuple(descriptions.get(name, name) for name in names), tuple(names))
        return Labels(tuple(map(str, names)))
    # timm's ImageNet checkpoints name no labels; the library goes by their number.
    subset = infer_imagenet_subset(module)
    return wordnet_labels(subset) if subset else None


def text_tower(module: Any, checkpoint: str | None) -> None:
    return None
