"""timm's `VisionTransformer`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import nn

from vicd.core.labels import Labels
from vicd.models.library import Preprocessing, does_not_fit, imagenet_labels, require_only
from vicd.models.vit import MLP, Attention, Embedding, Logits, Pixels, Readout, ViT, linear

_BLOCK_PARTS = {
    *("norm1", "attn", "attn.qkv", "attn.proj", "ls1", "drop_path1"),
    *("norm2", "mlp", "mlp.fc1", "mlp.act", "mlp.fc2", "ls2", "drop_path2"),
}


def reads(config: Mapping[str, Any]) -> bool:
    return "architecture" in config


def load(name: str) -> nn.Module:
    import timm

    source = "local-dir" if Path(name).is_dir() else "hf-hub"
    return timm.create_model(f"{source}:{name}", pretrained=True)


def owns(module: nn.Module) -> bool:
    return any(kind.__module__.startswith("timm.") for kind in type(module).__mro__)


def convert(module: Any) -> ViT:
    from timm.models.vision_transformer import Block, VisionTransformer

    if not isinstance(module, VisionTransformer) or hasattr(module, "dist_token"):
        raise does_not_fit(module, "it is not a plain VisionTransformer")
    if module.num_classes == 0:
        raise does_not_fit(module, "it has no classifier")
    if not isinstance(getattr(module.patch_embed, "proj", None), nn.Conv2d) or hasattr(
        module.patch_embed, "backbone"
    ):
        raise does_not_fit(module, "its patches come from a convolutional network")
    sublayers: list[Attention | MLP] = []
    for block in module.blocks:
        if type(block) is not Block:
            raise does_not_fit(module, f"its blocks are {type(block).__name__}s")
        require_only(module, block, _BLOCK_PARTS)
        sublayers += [_attention(block), _mlp(block)]
    return ViT(module.patch_embed.img_size, _embedding(module), sublayers, _readout(module))


def _embedding(module: Any) -> Embedding:
    width, count = module.embed_dim, module.num_prefix_tokens
    tokens = [token for token in (module.cls_token, module.reg_token) if token is not None]
    prefix = torch.cat([torch.zeros(1, 0, width), *tokens], dim=1)
    positions = module.pos_embed
    if positions is None:
        positions = torch.zeros(1, count + module.patch_embed.num_patches, width)
    elif module.no_embed_class:
        positions = F.pad(positions, (0, 0, count, 0))
    return Embedding(module.patch_embed.proj, prefix, positions, module.norm_pre)


def _attention(block: Any) -> Attention:
    qkv = linear(block.attn.qkv.weight, block.attn.qkv.bias)
    split = qkv.out_features // 3
    query = linear(qkv.weight[:split], qkv.bias[:split])
    key_value = linear(qkv.weight[split:], qkv.bias[split:])
    out = _scaled(block.attn.proj, block.ls1)
    return Attention(block.norm1, query, key_value, out, block.attn.num_heads)


def _mlp(block: Any) -> MLP:
    expand = linear(block.mlp.fc1.weight, block.mlp.fc1.bias)
    return MLP(block.norm2, nn.Sequential(expand, block.mlp.act, _scaled(block.mlp.fc2, block.ls2)))


def _scaled(layer: nn.Linear, layer_scale: nn.Module) -> nn.Linear:
    """LayerScale is linear, so it folds into the layer before it."""
    bias = None if layer.bias is None else layer_scale(layer.bias)
    return linear(layer_scale(layer.weight.T).T.contiguous(), bias)


def _readout(module: Any) -> Readout:
    first_pooled = 0 if module.pool_include_prefix else module.num_prefix_tokens
    tokens = {"token": slice(0, 1), "avg": slice(first_pooled, None)}.get(module.global_pool)
    if tokens is None:
        raise does_not_fit(module, f"it pools by {module.global_pool!r}")
    return Readout(tokens, module.norm, nn.Sequential(module.fc_norm, module.head))


def logits(module: Any, pixels: Pixels) -> Logits:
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
    return imagenet_labels(subset) if subset else None
