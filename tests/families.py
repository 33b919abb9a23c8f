"""A tiny, randomised model of each family, built, saved and run by its library's own code."""

import io
import json
import string
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import open_clip
import sentencepiece
import timm
import tiny
import torch
import torchvision
import transformers as hf
from open_clip.push_to_hf_hub import save_for_hf
from torchvision import transforms

import vicd

HEADS, LAYERS, SIDE = 2, 2, 16
NAMES = ["cat", "tall dog", "hen", "ox", "red fox", "eel", "bee", "owl"]
TEMPLATE = "a photo of a {}."
RESNET = {"layers": [1, 1, 1, 1], "image_size": 32, "width": 8}


@dataclass
class Saved:
    module: torch.nn.Module
    load: Callable
    """As a user would."""
    preprocess: Callable
    forward: Callable
    """From pixels to logits, or to a backbone's features."""

    @property
    def blocks(self):
        """Of the image tower."""
        second_norms = {"norm2", "ln_2", "layer_norm2", "layernorm_after"}
        tower = getattr(self.module, "visual", getattr(self.module, "vision_model", self.module))
        return [m for m in tower.modules() if second_norms & dict(m.named_children()).keys()]


def _randomised(module):
    """With strong patches and attention, so that not all photos get one class."""
    for name, parameter in tiny.randomised(module).named_parameters():
        if parameter.ndim == 4 or name.endswith(("attn.proj.weight", "out_proj.weight")):
            parameter.data *= 6
        elif name == "logit_scale":
            parameter.data += 2
    return module


def in_timm(architecture, folder, **options):
    shape = {"img_size": SIDE, "patch_size": 4, "embed_dim": 32, "depth": LAYERS}
    options = shape | {"num_heads": HEADS, "num_classes": len(NAMES)} | options
    module = _randomised(timm.create_model(architecture, **options))
    timm.models._hub.save_for_hf(module, folder, {}, options, safe_serialization=True)
    config = timm.data.resolve_model_data_config(module) | {"input_size": (3, SIDE, SIDE)}
    transform = timm.data.create_transform(**config)
    return Saved(module, partial(vicd.load_model, folder), transform, module)


def eva(**options):
    return timm.models.Eva(
        img_size=SIDE, patch_size=4, embed_dim=32, depth=1, num_heads=2, **options
    )


def in_torchvision(folder, **options):
    def build():
        return torchvision.models.VisionTransformer(
            SIDE, 4, LAYERS, HEADS, 32, 48, num_classes=len(NAMES), **options
        )

    def load():
        fresh = build()
        fresh.load_state_dict(torch.load(folder / "weights.pth"))
        return vicd.load_model(fresh, preprocess=transform, labels=NAMES)

    module = _randomised(build())
    folder.mkdir()
    torch.save(module.state_dict(), folder / "weights.pth")
    transform = transforms.Compose([transforms.Resize((SIDE, SIDE)), transforms.ToTensor()])
    return Saved(module, load, transform, module)


_SHAPE = {
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": LAYERS,
    "num_attention_heads": HEADS,
}
_VISION = _SHAPE | {"image_size": SIDE, "patch_size": 4}


def in_transformers(name, folder, side=SIDE, features=None, call=None, **options):
    kind = getattr(hf, name)
    if kind.config_class in (hf.CLIPConfig, hf.SiglipConfig):
        config = kind.config_class(vision_config=_VISION, num_labels=len(NAMES))
    else:
        config = kind.config_class(**_VISION | {"num_labels": len(NAMES)} | options)
    module = _randomised(kind(config))
    processor = hf.ViTImageProcessor(size={"height": side, "width": side})
    module.save_pretrained(folder)
    processor.save_pretrained(folder)

    def forward(pixels):
        result = module(pixels, **call or {})
        return features(result) if features else result.logits

    return Saved(module, partial(vicd.load_model, folder), _applying(processor), forward)


def _applying(processor):
    return lambda photo: processor(images=photo, return_tensors="pt")["pixel_values"][0]


def _clip_tokenizer():
    letters = string.ascii_lowercase + ".,"
    words = [*letters, *(f"{letter}</w>" for letter in letters), "<|startoftext|>", "<|endoftext|>"]
    return hf.CLIPTokenizer(vocab={word: id_ for id_, word in enumerate(words)}, merges=[])


def _siglip_tokenizer(folder):
    model, texts = io.BytesIO(), [TEMPLATE.format(name) for name in NAMES]
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(texts), model_writer=model, model_type="char", minloglevel=2
    )
    folder.mkdir(exist_ok=True)
    (folder / "spiece.model").write_bytes(model.getvalue())
    return hf.SiglipTokenizer(str(folder / "spiece.model"), model_max_length=32)


def _zero_shot(folder):
    return partial(vicd.load_model, folder, labels=NAMES, prompts=TEMPLATE)


def transformers_clip(folder, vision=_VISION, **options):
    tokenizer, side = _clip_tokenizer(), vision["image_size"]
    text = _SHAPE | {"vocab_size": len(tokenizer), "eos_token_id": tokenizer.eos_token_id}
    config = hf.CLIPConfig(text_config=text, vision_config=vision | options, projection_dim=16)
    images = hf.CLIPImageProcessor(size={"shortest_edge": side}, crop_size=side)
    return _with_text(hf.CLIPModel(config), hf.CLIPProcessor(images, tokenizer), folder, True)


def transformers_siglip(folder):
    text = _SHAPE | {"max_position_embeddings": 32}
    module = hf.SiglipModel(hf.SiglipConfig(text_config=text, vision_config=_VISION))
    images = hf.SiglipImageProcessor(size={"height": SIDE, "width": SIDE})
    processor = hf.SiglipProcessor(images, _siglip_tokenizer(folder))
    return _with_text(module, processor, folder, "max_length")


def _with_text(module, processor, folder, padding):
    _randomised(module).save_pretrained(folder)
    processor.save_pretrained(folder)
    text = processor(text=list(map(TEMPLATE.format, NAMES)), padding=padding, return_tensors="pt")

    def forward(pixels):
        return module(pixel_values=pixels, **text).logits_per_image

    return Saved(module, _zero_shot(folder), _applying(processor), forward)


def _open_clip_config(vision=None, text=None, **options):
    own = {"image_size": SIDE, "patch_size": 4, "width": 32, "layers": LAYERS, "head_width": 16}
    words = {"context_length": 24, "width": 16, "heads": 2, "layers": 1}
    towers = {"vision_cfg": own | (vision or {}), "text_cfg": words | (text or {})}
    return {"embed_dim": 32} | towers | options


def open_clip_module(**options):
    return open_clip.CLIP(**_open_clip_config(**options))


def in_open_clip(folder, tokenizer=None, **options):
    folder.mkdir(exist_ok=True)
    config, name = _open_clip_config(**options), f"local-dir:{folder}"
    (folder / "open_clip_config.json").write_text(json.dumps({"model_cfg": config}))
    if tokenizer:
        tokenizer(folder).save_pretrained(folder)
    module, _, transform = open_clip.create_model_and_transforms(
        name, image_mean=(0.3, 0.4, 0.5), image_resize_mode="squash" if tokenizer else None
    )
    tokenizer = open_clip.get_tokenizer(name)
    save_for_hf(_randomised(module), tokenizer, config, folder, True)
    tokens = tokenizer(list(map(TEMPLATE.format, NAMES)))
    return Saved(module, _zero_shot(folder), transform, lambda x: module.get_logits(x, tokens)[0])


def _trunk(name, **options):
    shape = {
        "img_size": SIDE,
        "patch_size": 4,
        "embed_dim": 32,
        "depth": LAYERS,
        "num_heads": HEADS,
    }
    return {"timm_model_name": name, "timm_model_kwargs": shape} | options


def _class_token(result):
    return result.last_hidden_state[:, 0]


def _pooled(result):
    return result.pooler_output


_REGISTERS = {"num_register_tokens": 2}
FAMILIES = {
    "transformers ViT": partial(in_transformers, "ViTForImageClassification"),
    "transformers ViT, enlarged": partial(
        in_transformers, "ViTForImageClassification", side=24, call={"interpolate_pos_encoding": 1}
    ),
    "transformers ViT backbone": partial(in_transformers, "ViTModel", features=_class_token),
    "transformers DeiT": partial(in_transformers, "DeiTForImageClassification"),
    "transformers DeiT, distilled": partial(
        in_transformers, "DeiTForImageClassificationWithTeacher"
    ),
    "transformers BEiT": partial(
        in_transformers, "BeitForImageClassification", use_relative_position_bias=True
    ),
    "transformers BEiT, class token and shared bias": partial(
        in_transformers,
        "BeitForImageClassification",
        side=24,
        use_shared_relative_position_bias=True,
        use_mean_pooling=False,
        layer_scale_init_value=0.0,
    ),
    "transformers BEiT backbone": partial(
        in_transformers, "BeitModel", features=lambda r: r.last_hidden_state[:, 1:].mean(dim=1)
    ),
    "transformers DINOv2": partial(in_transformers, "Dinov2ForImageClassification", side=12),
    "transformers DINOv2, registers and SwiGLU": partial(
        in_transformers,
        "Dinov2WithRegistersForImageClassification",
        use_swiglu_ffn=True,
        **_REGISTERS,
    ),
    "transformers DINOv2 backbone": partial(in_transformers, "Dinov2Model", features=_pooled),
    "transformers DINOv3 backbone": partial(
        in_transformers, "DINOv3ViTModel", features=_pooled, use_gated_mlp=True, **_REGISTERS
    ),
    "transformers CLIP": transformers_clip,
    "transformers CLIP, GELU": partial(transformers_clip, hidden_act="gelu"),
    "transformers CLIP classifier": partial(in_transformers, "CLIPForImageClassification"),
    "transformers CLIP backbone": partial(in_transformers, "CLIPVisionModel", features=_pooled),
    "transformers CLIP backbone, projected": partial(
        in_transformers, "CLIPVisionModelWithProjection", features=lambda r: r.image_embeds
    ),
    "transformers SigLIP": transformers_siglip,
    "transformers SigLIP classifier": partial(in_transformers, "SiglipForImageClassification"),
    "transformers SigLIP backbone": partial(in_transformers, "SiglipVisionModel", features=_pooled),
    "timm ViT, mean pooling and q-k norms": partial(
        in_timm, "vit_tiny_patch16_224", global_pool="avg", qk_norm=True
    ),
    "timm DeiT, distilled": partial(in_timm, "deit_tiny_distilled_patch16_224"),
    "timm DeiT III": partial(in_timm, "deit3_small_patch16_224"),
    "timm CLIP classifier": partial(in_timm, "vit_base_patch32_clip_quickgelu_224"),
    "timm CLIP backbone": partial(in_timm, "vit_base_patch32_clip_224", num_classes=512),
    "timm SigLIP backbone": partial(in_timm, "vit_base_patch16_siglip_224", num_classes=0),
    "timm DINOv2 backbone": partial(in_timm, "vit_giant_patch14_reg4_dinov2", num_classes=0),
    "timm DINOv3 backbone": partial(in_timm, "vit_small_plus_patch16_dinov3", num_classes=0),
    "timm BEiT": partial(in_timm, "beit_base_patch16_224"),
    "timm BEiT, shared bias": partial(in_timm, "beit_base_patch16_224", use_shared_rel_pos_bias=1),
    "timm EVA": partial(in_timm, "eva_giant_patch14_224"),
    "timm EVA02 S": partial(in_timm, "eva02_small_patch14_224"),
    "timm EVA02 B": partial(in_timm, "eva02_base_patch14_224"),
    "timm ViT, a rotation per head": partial(in_timm, "vit_small_patch16_rope_mixed_224"),
    "torchvision ViT": in_torchvision,
    "torchvision ViT, pre-logits": partial(in_torchvision, representation_size=20),
    "open_clip CLIP": in_open_clip,
    "open_clip CLIP, QuickGELU and LayerScale": partial(
        in_open_clip, quick_gelu=True, vision={"ls_init_value": 0.1}
    ),
    "open_clip CLIP, mean pooling": partial(
        in_open_clip, vision={"pool_type": "avg", "final_ln_after_pool": True, "no_ln_pre": True}
    ),
    "open_clip SigLIP": partial(
        in_open_clip,
        tokenizer=_siglip_tokenizer,
        custom_text=True,
        init_logit_bias=-10,
        vision=_trunk("vit_base_patch16_siglip_224", timm_pool="map", timm_proj="none"),
        text={"hf_tokenizer_name": "own", "no_causal_mask": True, "pool_type": "last"},
    ),
}
