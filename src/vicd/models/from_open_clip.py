"""open_clip's CLIP and SigLIP models, whose image tower is its own or one of timm's."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from vicd.core.errors import InputError
from vicd.models import from_timm, parts
from vicd.models.checkpoints import guarded
from vicd.models.layers import Mean, UnitLength
from vicd.models.library import Preprocessing, TextTower, with_scheme
from vicd.models.parts import part
from vicd.models.refusals import does_not_fit, require_known, unknown_design
from vicd.models.vit import (
    ALL_TOKENS,
    CLASS_TOKEN,
    MLP,
    Attention,
    Embedding,
    Pixels,
    Readout,
    ViT,
    linear,
)

PACKAGE = "open_clip"

_BLOCKS = ("ResidualAttentionBlock", "CustomResidualAttentionBlock")
_BLOCK_PARTS = {
    *("ln_1", "attn", "attn.ln_q", "attn.ln_k", "attn.out_proj", "ls_1"),
    *("ln_2", "mlp", "mlp.c_fc", "mlp.gelu", "mlp.ln", "mlp.c_proj", "ls_2"),
}
_POOLED = {"tok": CLASS_TOKEN, "avg": slice(1, None), "avg_all": ALL_TOKENS}
_CLIP_VOCABULARY = 49408


def check(module: Any) -> None:
    from open_clip import CLIP, CustomTextCLIP
    from open_clip.transformer import VisionTransformer

    if not isinstance(module, CLIP | CustomTextCLIP):
        raise unknown_design(module, "it is not a whole CLIP, with an image and a text tower")
    tower = module.visual
    if hasattr(tower, "trunk"):
        from_timm.check(tower.trunk)
        return
    if not isinstance(tower, VisionTransformer):
        raise unknown_design(module, f"its image tower is a {type(tower).__name__}")
    if tower.attn_pool is not None or tower.pool_type not in _POOLED:
        raise does_not_fit(module, "it pools into several tokens")
    for block in tower.transformer.resblocks:
        require_known(module, block, _BLOCKS, _BLOCK_PARTS)
        for name in ("attn.logit_scale", "attn.head_scale"):
            if part(block, name) is not None:
                raise does_not_fit(module, f"its blocks have a {name}")


def input_shape(module: Any) -> Sequence[int]:
    return 3, *module.visual.image_size


def convert(module: Any, blank: Pixels) -> ViT:
    tower = module.visual
    if hasattr(tower, "trunk"):
        vit = from_timm.convert(tower.trunk, blank)
        pool = [vit.readout.pool, vit.readout.head, tower.head, UnitLength()]
        return vit.with_readout(Readout(vit.readout.tokens, pool, None))

    (first,) = parts.calls(lambda: tower(blank), [tower.ln_pre])
    sublayers: list[Attention | MLP] = []
    for block in tower.transformer.resblocks:
        sublayers += [_attention(block, first.stream.shape[1]), _mlp(block)]
    pool = [Mean(), tower.ln_post] if tower.final_ln_after_pool else [tower.ln_post, Mean()]
    pool += [] if tower.proj is None else [linear(tower.proj.T, None)]
    readout = Readout(_POOLED[tower.pool_type], [*pool, UnitLength()], None)
    embedding = Embedding(tower.conv1, first.stream, tower.ln_pre)
    return ViT(blank.shape[2:], embedding, sublayers, readout)


def _attention(block: Any, tokens: int) -> Attention:
    source, scale = block.attn, part(block, "ls_1.gamma")
    qkv = linear(source.in_proj_weight, source.in_proj_bias)
    scoring = parts.scoring(tokens, norms=[part(source, "ln_q"), part(source, "ln_k")])
    return parts.attention(block.ln_1, qkv, source.out_proj, source.num_heads, scale, scoring)


def _mlp(block: Any) -> MLP:
    source, scale = block.mlp, part(block, "ls_2.gamma")
    return parts.mlp(block.ln_2, source.c_fc, source.gelu, source.c_proj, scale, part(source, "ln"))


def output(module: Any, pixels: Pixels) -> Tensor:
    return module.encode_image(pixels, normalize=True)


def preprocessing(module: Any) -> Preprocessing | None:
    from open_clip.transform import PreprocessCfg, image_transform_v2

    if not (config := part(module, "visual.preprocess_cfg")):
        return None
    return Preprocessing(image_transform_v2(PreprocessCfg(**config), is_train=False), config)


def labels(module: Any) -> None:
    return None


def text_tower(module: Any, checkpoint: str | None) -> TextTower:
    tokenizer, embed = partial(_tokenizer, module, checkpoint), partial(_embed, module)
    return TextTower(module, tokenizer, embed, partial(_with_image_tower, module), 1)


def _with_image_tower(module: Any, tower: nn.Module) -> nn.Module:
    for name in ("image_size", "preprocess_cfg"):
        setattr(tower, name, getattr(module.visual, name, None))
    return parts.with_part(module, "visual", tower)


def _tokenizer(module: Any, checkpoint: str | None) -> Any:
    import open_clip

    if checkpoint is not None:
        with guarded(f"the tokenizer of {checkpoint}"):
            return open_clip.get_tokenizer(with_scheme(checkpoint))
    if module.vocab_size != _CLIP_VOCABULARY:
        raise InputError(
            "This model has a tokenizer of its own. "
            "Call load_model(module, tokenizer=open_clip.get_tokenizer(...))."
        )
    return open_clip.SimpleTokenizer(context_length=module.context_length)


def _embed(module: nn.Module, tokenizer: Any, texts: Sequence[str]) -> Tensor:
    tokens = tokenizer(list(texts)).to(next(module.parameters()).device)
    mask = part(module, "attn_mask")
    if mask is None or part(module, "text_pool_type") != "argmax":
        return part(module, "encode_text")(tokens)
    # A causal tower never looks past the end of a text, and prompts are mostly padding.
    end = int(tokens.argmax(dim=1).max()) + 1
    shorter = {
        "positional_embedding": part(module, "positional_embedding")[:end],
        "attn_mask": mask[:end, :end],
    }
    result = torch.func.functional_call(module, shorter, kwargs={"text": tokens[:, :end]})
    return result["text_features"] if isinstance(result, dict) else result[1]
