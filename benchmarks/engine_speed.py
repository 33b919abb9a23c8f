"""For each family at a real size: the engine's time with all edges, over its source model's."""

import argparse
from functools import partial

import open_clip
import timm
import torch
import torchvision
import transformers as hf
from measuring import seconds

from vicd.engine.hardware import Hardware
from vicd.engine.patching import Engine
from vicd.models.loading import library_of, open_model


def in_transformers(name, **options):
    kind = getattr(hf, name)
    return lambda: kind(kind.config_class(**options))


def in_timm(name, **options):
    return partial(timm.create_model, name, **options)


MODELS = {
    "ViT-B/16, transformers": in_transformers("ViTForImageClassification"),
    "ViT-B/16, torchvision": torchvision.models.vit_b_16,
    "ViT-Ti/16, timm": in_timm("vit_tiny_patch16_224"),
    "distilled DeiT-S, timm": in_timm("deit_small_distilled_patch16_224"),
    "CLIP B/32, open_clip": partial(open_clip.create_model, "ViT-B-32"),
    "CLIP B/32, transformers": in_transformers("CLIPModel"),
    "SigLIP B/16, transformers": in_transformers("SiglipVisionModel"),
    "SigLIP B/16, open_clip": partial(open_clip.create_model, "ViT-B-16-SigLIP"),
    "DINOv2 B, transformers": in_transformers("Dinov2ForImageClassification"),
    "DINOv2 S, timm": in_timm("vit_small_patch14_reg4_dinov2", img_size=224),
    "DINOv3 S, transformers": in_transformers("DINOv3ViTModel"),
    "DINOv3 S+, timm": in_timm("vit_small_plus_patch16_dinov3"),
    "BEiT B, transformers": in_transformers("BeitModel", use_relative_position_bias=True),
    "BEiT B, timm": in_timm("beit_base_patch16_224"),
    "EVA02 B, timm": in_timm("eva02_base_patch14_224"),
}


def ratio(module, vit, precision, repeats):
    """The baseline's run is left out, since all circuits share it."""
    engine = Engine(vit, Hardware.choose(precision=precision))
    device, dtype = engine.hardware.device, engine.hardware.dtype
    signal, baseline = torch.randn(2, engine.batch_size, *vit.input_shape, device=device)
    (batch, streams), plan = engine.load(signal, baseline), engine.plan(engine.graph.full())
    output = partial(library_of(module).output, module.to(device, dtype), signal.to(dtype))

    def ours():
        change = engine.vit.embedding(signal) - batch.baseline[0]
        engine.logits(plan, batch, streams, {0: change}).cpu()

    times = [(seconds(ours), seconds(lambda: output().cpu())) for _ in range(repeats)]
    engines, sources = zip(*times, strict=True)
    return min(engines) / min(sources)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--only", default="", help="a part of the models' names")
parser.add_argument("--repeats", type=int, default=3)
options = parser.parse_args()
torch.set_grad_enabled(False)
print("| | fp32 | bf16 |")
for name, build in MODELS.items():
    if options.only in name:
        module = build().eval()
        vit = open_model(module).vit
        ratios = (ratio(module, vit, precision, options.repeats) for precision in ("fp32", "bf16"))
        print("|", name, *(f"| {value:.2f}" for value in ratios), "|", flush=True)
