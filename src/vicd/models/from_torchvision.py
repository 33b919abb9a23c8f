"""torchvision's `VisionTransformer`. It carries neither labels nor preprocessing."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor, nn

from vicd.models import parts
from vicd.models.layers import Mean
from vicd.models.refusals import require_known, unknown_design
from vicd.models.vit import CLASS_TOKEN, MLP, Attention, Embedding, Pixels, Readout, ViT, linear

PACKAGE = "torchvision"

_BLOCK_PARTS = {
    *("ln_1", "self_attention", "self_attention.out_proj"),
    *("ln_2", "mlp", "mlp.0", "mlp.1", "mlp.3"),
}


def check(module: Any) -> None:
    from torchvision.models import VisionTransformer

    if not isinstance(module, VisionTransformer) or not isinstance(module.conv_proj, nn.Conv2d):
        raise unknown_design(module, "it is not a VisionTransformer")
    for block in module.encoder.layers:
        require_known(module, block, ("EncoderBlock",), _BLOCK_PARTS)


def input_shape(module: Any) -> Sequence[int]:
    return module.conv_proj.in_channels, module.image_size, module.image_size


def convert(module: Any, blank: Pixels) -> ViT:
    (first,) = parts.calls(lambda: module(blank), [module.encoder.layers[0]])
    sublayers: list[Attention | MLP] = []
    for block in module.encoder.layers:
        source = block.self_attention
        qkv = linear(source.in_proj_weight, source.in_proj_bias)
        sublayers += [
            parts.attention(block.ln_1, qkv, source.out_proj, source.num_heads),
            parts.mlp(block.ln_2, block.mlp[0], block.mlp[1], block.mlp[3]),
        ]
    # People replace `heads` as a whole, or its last layer alone.
    *before, head = module.heads if isinstance(module.heads, nn.Sequential) else [module.heads]
    readout = Readout(CLASS_TOKEN, [module.encoder.ln, Mean(), *before], head)
    embedding = Embedding(module.conv_proj, first.stream, nn.Identity())
    return ViT(blank.shape[2:], embedding, sublayers, readout)


def output(module: Any, pixels: Pixels) -> Tensor:
    return module(pixels)


def preprocessing(module: Any) -> None:
    return None


def labels(module: Any) -> None:
    return None


def text_tower(module: Any, checkpoint: str | None) -> None:
    return None
